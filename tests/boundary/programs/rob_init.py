"""Tries to get at the sandbox's init, whose pid it reads from stdin."""
import ctypes, os, sys

libc = ctypes.CDLL(None, use_errno=True)
assert sorted(os.listdir("/proc/self/fd")) == ["0", "1", "2", "3"]
print("ready", flush=True)
pid = int(sys.stdin.readline())

assert libc.ptrace(0x4206, pid, 0, 0) == -1, "could trace"
assert libc.syscall(438, os.pidfd_open(pid), 0, 0) == -1, "could take its channel"
for name in ("mem", "fd/0", "cwd", "maps"):
    try:
        os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    except OSError:
        continue
    sys.exit(f"could open {name}")
print("held")
