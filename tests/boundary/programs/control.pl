# Sends each order on stdin, "SOCKET KEY ORDER", and prints the reply or "closed".
use Socket;
$| = 1;
$SIG{PIPE} = 'IGNORE';
print "ready\n";
while (<STDIN>) {
    my ($path, $key, $order) = split;
    my ($peer, $reply);
    if (socket($peer, AF_UNIX, SOCK_STREAM, 0) && connect($peer, sockaddr_un($path))) {
        syswrite $peer, qq({"key": "$key", "order": "$order"}\n);
        $reply = <$peer>;
    }
    print $reply || 'closed', "\n";
}
