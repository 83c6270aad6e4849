/* Stands in for systemd's nss-resolve: it asks a daemon on a unix socket, and is unavailable
 * when it cannot connect. This daemon knows no name. */
#include <netdb.h>
#include <nss.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum nss_status _nss_resolve_gethostbyname4_r(const char *name, void *found, char *buffer,
                                              size_t size, int *error, int *host_error, int *ttl) {
    struct sockaddr_un daemon = {AF_UNIX, "/run/systemd/resolve/io.systemd.Resolve"};
    int stream = socket(AF_UNIX, SOCK_STREAM, 0);
    int asked = !connect(stream, (void *)&daemon, sizeof daemon) && write(stream, name, strlen(name)) > 0;
    close(stream);
    *host_error = asked ? HOST_NOT_FOUND : NO_RECOVERY;
    return asked ? NSS_STATUS_NOTFOUND : NSS_STATUS_UNAVAIL;
}
