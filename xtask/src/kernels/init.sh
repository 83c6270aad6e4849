#!/busybox sh
# The guest's first process. Whatever fails ends it, the kernel panics and QEMU exits.
# /share holds `ams`, the test programs in `suites/`, and in `filter` what their names must contain.
# If it also holds `tests.service`, systemd is started, and runs the tests by that unit.
set -e

if [ "$1" = test ]; then
    export PATH=/usr/sbin:/usr/bin AMS_BIN=/var/tmp/ams AMS_GUEST=1 HOME=/root
    /usr/bin/uname -sr
    filter=$(cat /share/filter)
    result=passed
    for suite in /share/suites/*; do
        "$suite" --include-ignored --nocapture --color never --test-threads 1 "$filter" ||
            result=failed
    done
    echo "guest: $result"
    exec /busybox reboot -f
fi

for module in /modules/*; do /busybox insmod "$module"; done

# The root must be a mount of its own: pivot_root and user namespaces refuse the initramfs.
/busybox mkdir /new
/busybox mount -t tmpfs -o mode=755 root /new
cd /new
/busybox mkdir -p usr etc share proc sys dev run root tmp var/tmp
/busybox chmod 1777 tmp var/tmp
for name in bin sbin lib lib64; do /busybox ln -s "usr/$name" "$name"; done
/busybox ln -s /run var/run
for tag in usr etc share; do
    /busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 "$tag" "$tag"
done
/busybox mount -t proc proc proc
/busybox mount -t sysfs sysfs sys
/busybox mount -t cgroup2 cgroup2 sys/fs/cgroup
/busybox mount -t devtmpfs dev dev
/busybox mkdir dev/pts dev/shm
/busybox mount -t devpts -o ptmxmode=666 devpts dev/pts
/busybox mount -t tmpfs shm dev/shm
/busybox ln -s /proc/self/fd dev/fd
/busybox ln -s fd/0 dev/stdin
/busybox ln -s fd/1 dev/stdout
/busybox ln -s fd/2 dev/stderr
/busybox hostname guest
# Beside the labs, so that each can link to it.
/busybox cp share/ams var/tmp/ams
/busybox cp /busybox /init .
if [ ! -e share/tests.service ]; then
    echo '+cpu +memory +pids' > sys/fs/cgroup/cgroup.subtree_control
    exec /busybox switch_root /new /init test
fi

# Packages are installed here, so /usr and /etc become writable, in memory.
/busybox mkdir -p layers/upper layers/work layers/etc home srv var/lib/dpkg var/log
/busybox mount -t overlay -o lowerdir=usr,upperdir=layers/upper,workdir=layers/work usr usr
/busybox cp -a etc/. layers/etc
/busybox umount etc
/busybox cp -a layers/etc/. etc
# What an installer would have done.
/busybox cp usr/share/base-passwd/passwd.master etc/passwd
/busybox cp usr/share/base-passwd/group.master etc/group
/busybox cp usr/share/dpkg/status var/lib/dpkg
: > etc/machine-id
/busybox mkdir -p etc/systemd/system/multi-user.target.wants
/busybox cp share/tests.service etc/systemd/system
/busybox ln -s ../tests.service etc/systemd/system/multi-user.target.wants
# A login prompt would take the console.
/busybox ln -s /dev/null etc/systemd/system/getty.target
exec /busybox switch_root /new /lib/systemd/systemd --show-status=error
