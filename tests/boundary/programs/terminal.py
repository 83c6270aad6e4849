"""Plays a user at a pseudo-terminal. The first argument names the scene."""
import fcntl, os, pty, select, signal, struct, sys, termios, time

PROGRAM = r"""
import os, signal, sys
def size(*_): os.write(1, b"size %dx%d\n" % tuple(os.get_terminal_size()))
count = 0
def interrupt(*_):
    global count
    count += 1
    os.write(1, b"interrupt\n")
signal.signal(signal.SIGWINCH, size)
signal.signal(signal.SIGINT, interrupt)
os.close(os.open("/dev/tty", os.O_RDWR))
os.ttyname(0)
size()
while (line := os.read(0, 100)) != b"quit\n":
    os.write(1, b"read " + line.upper())
print("interrupts", count)
"""
seen = b""


def start(*command):
    global pid, master, modes
    master, slave = pty.openpty()
    resize(80, 24)
    modes = termios.tcgetattr(master)
    if (pid := os.fork()) == 0:
        os.close(master)
        os.login_tty(slave)
        os.execvp(command[0], command)
    os.close(slave)


def resize(columns, rows):
    fcntl.ioctl(master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


def expect(text):
    global seen
    while text.encode() not in seen:
        assert select.select([master], [], [], 50)[0], f"no {text!r} in {seen!r}"
        seen += (data := os.read(master, 4096))
        sys.stdout.buffer.write(data)
    seen = seen.split(text.encode(), 1)[1]


def press(keys, then):
    os.write(master, keys.encode())
    expect(then)


def until(holds):
    for _ in range(5000):
        if holds():
            return
        time.sleep(0.01)
    sys.exit("waited in vain")


def is_raw():
    return not termios.tcgetattr(master)[3] & termios.ISIG


def keys():
    start("ams", "run", "--", "python3", "-Ic", PROGRAM)
    expect("size 80x24")
    press("hello\r", "read HELLO")
    resize(132, 50)
    expect("size 132x50")
    press("\x03", "interrupt\r\n")
    press("more\r", "read MORE")
    press("quit\r", "interrupts 1\r\n")
    assert os.waitpid(pid, 0)[1] == 0
    assert termios.tcgetattr(master) == modes


def shell():
    os.environ.update(PS1="prompt> ", PROGRAM=PROGRAM)
    start("bash", "--norc", "--noediting", "-i")
    expect("prompt> ")


def jobs():
    shell()
    press('ams run -- python3 -Ic "$PROGRAM"\r', "size 80x24")
    press("\x1a", "Stopped")
    expect("prompt> ")
    assert termios.tcgetattr(master) == modes
    press("echo $((6 * 7))\r", "42")
    resize(100, 30)
    press("fg\r", "size 100x30")
    press("back\r", "read BACK")
    press("quit\r", "prompt> ")
    press("echo status $?\r", "status 0")

    # In the background it leaves the keys to the shell, until it is brought forward.
    press('ams run -- python3 -Ic "$PROGRAM" &\r', "size 100x30")
    press("echo $((7 * 7))\r", "49")
    os.write(master, b"fg\r")
    until(is_raw)
    press("forward\r", "read FORWARD")
    press("quit\r", "prompt> ")

    # In a pipeline the real terminal sends the signals, and each arrives once.
    press("ams run -- sh -c 'echo $((5 * 5)); read x; echo got-$x; exec sleep 100' | cat\r", "25")
    press("line\r", "got-line")
    press("\x1a", "Stopped")
    press("fg\r", "| cat")
    until(lambda: os.tcgetpgrp(master) != pid)
    press("\x03", "prompt> ")


def killed(generation=1):
    start("sh", "-c", 'ams run -- python3 -Ic "$0"; sleep 100', PROGRAM)
    expect("size 80x24")
    assert is_raw()
    victim = pid
    for _ in range(generation):
        victim = int(open(f"/proc/{victim}/task/{victim}/children").read().split()[-1])
    os.kill(victim, signal.SIGKILL)
    until(lambda: termios.tcgetattr(master) == modes)
    os.killpg(pid, signal.SIGKILL)


def supervisor_killed():
    killed(2)


globals()[sys.argv[1]]()
