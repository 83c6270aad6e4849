/* Prints each address of a name. Built against musl, whose resolver asks all servers at once. */
#include <netdb.h>
#include <stdio.h>

int main(int count, char **arguments) {
    struct addrinfo wanted = {.ai_socktype = SOCK_STREAM}, *found;
    int error = getaddrinfo(arguments[count - 1], NULL, &wanted, &found);
    if (error) {
        puts(error == EAI_NONAME ? "no such host" : gai_strerror(error));
        return 1;
    }
    for (; found; found = found->ai_next) {
        char text[64];
        getnameinfo(found->ai_addr, found->ai_addrlen, text, sizeof text, NULL, 0, NI_NUMERICHOST);
        puts(text);
    }
}
