"""Tries the ways out of a cgroup and into other processes. Reads the pids of ams from stdin."""
import ctypes, errno, fcntl, os, resource, signal, subprocess, sys, termios

libc = ctypes.CDLL(None, use_errno=True)
print("ready", flush=True)
cgroup, *pids = sys.stdin.readline().split()


def refused(what, act):
    try:
        act()
    except OSError:
        return
    sys.exit(f"could {what}")


def call(function, *arguments):
    if function(*arguments) < 0:
        raise OSError(ctypes.get_errno(), "")


status = dict(line.split(":\t", 1) for line in open("/proc/self/status") if ":\t" in line)
assert int(status["CapPrm"], 16) == 0 and status["NoNewPrivs"] == "1\n", status
refused("leave", lambda: os.write(os.open(f"{cgroup}/cgroup.procs", os.O_WRONLY), b"0"))
refused("make a cgroup", lambda: os.mkdir(f"{cgroup}/mine"))
keyctl, bpf = {"x86_64": (250, 321), "aarch64": (219, 280)}[os.uname().machine]
for number in (435, 425, keyctl):  # clone3 and io_uring_setup have one number everywhere
    assert libc.syscall(number, 0, 0) == -1 and ctypes.get_errno() == errno.ENOSYS, number
assert libc.syscall(bpf, 0, 0, 0) == -1 and ctypes.get_errno() == errno.EPERM
for pid in map(int, pids):
    refused("signal", lambda: os.kill(pid, signal.SIGSTOP))
    refused("signal a group", lambda: os.killpg(pid, signal.SIGSTOP))
    refused("limit", lambda: resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, 0)))
    refused("trace", lambda: call(libc.ptrace, 0x4206, pid, 0, 0))
    for name in ("environ", "mem", "fd/1", "root/etc/passwd"):
        refused(f"open {name}", lambda: os.open(f"/proc/{pid}/{name}", os.O_RDONLY))

# Its own processes and terminals are its own.
child = subprocess.Popen(["sleep", "60"])
child.terminate()
assert child.wait() == -signal.SIGTERM
_, terminal = os.openpty()
refused("type", lambda: fcntl.ioctl(terminal, termios.TIOCSTI, b"x"))
print("held")
