# Prints, for each argument, whether a connection to that unix socket could be made.
# "own" is a socket under TMPDIR, to which a child connects; "@name" is an abstract one.
use IO::Socket::UNIX;
for my $name (@ARGV) {
    my $path = $name eq "own" ? "$ENV{TMPDIR}/org.example.Browser.a1B2c3/SingletonSocket" : $name =~ s/^@/\0/r;
    my $listener;
    if ($name eq "own") {
        mkdir $path =~ s{/[^/]*$}{}r;
        die "too long: $path" if length $path > 107;
        $listener = IO::Socket::UNIX->new(Local => $path, Listen => 1);
    }
    exit !IO::Socket::UNIX->new(Peer => $path) unless fork;
    wait;
    syswrite STDOUT, $? ? "closed " : "open ";
}
