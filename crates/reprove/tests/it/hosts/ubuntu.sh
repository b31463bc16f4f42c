#!/bin/sh
# Process 1 of the emulated machine in apparmor.rs. Each step's output follows a line with its name.
export PATH=/usr/bin:/usr/sbin:/tools HOME=/tmp/home
if [ "$1" != moved ]; then
    mkdir -p /tools /new /proc /sys /whole-proc
    /usr/bin/busybox --install -s /tools
    # bubblewrap cannot leave the kernel's first root, so this makes another.
    mount --bind / /new && cd /new && mount --move . / && exec chroot . /init moved
fi
mount -t devtmpfs none /dev
mount -t sysfs none /sys
mount -t securityfs none /sys/kernel/security
mount -t proc none /proc
# A sandbox may mount /proc only while one that nothing covers exists.
mount -t proc none /whole-proc
chmod 755 / && chmod 1777 /tmp
ln -s gcc /usr/bin/cc

reprove='/my bin/reprove'
user() { setpriv --reuid 1000 --regid 1000 --clear-groups "$@"; }
step() {
    echo "=== $1"
    shift
    "$@" 2>&1 | cat
}
rebuild() { user "$reprove" rebuild ./toy.so f --signature 'int f(int x)' --count 300; }
leftovers() {
    ls -d /etc/apparmor.d/reprove* /usr/libexec/reprove 2>/dev/null
    grep reprove /sys/kernel/security/apparmor/profiles
}
cd /tmp || exit
echo 'int f(int x) { return x * 3 + 7; }' >toy.c
cc -O1 -shared -fPIC toy.c -o toy.so
step 'setup with no restriction' "$reprove" setup --apparmor

mount -t tmpfs none /proc/sys/kernel
cp /whole-proc/sys/kernel/overflow?id /proc/sys/kernel
echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
apparmor_parser --replace --skip-cache <<PROFILE
abi <abi/4.0>,
profile unprivileged_userns /usr/bin/bwrap flags=(attach_disconnected) {
  capability sys_admin,
  userns, mount, umount, pivot_root, network, unix, signal, ptrace,
  /{,**} rwlkmix,
}
PROFILE

step 'doctor before' user "$reprove" doctor
step 'rebuild before' rebuild
step 'setup as a user' user "$reprove" setup --apparmor
step setup "$reprove" setup --apparmor
step doctor user "$reprove" doctor
step rebuild rebuild
printf '#!/bin/sh\nexec tac\n' >wraps.sh
step 'hidden original' user "$reprove" verify --original tac --rebuild wraps.sh --count 3
step 'profile inside' user "$reprove" observe cat -- /proc/self/attr/current
step 'bubblewrap for others' user bwrap --unshare-all --ro-bind / / true
launch() { user /usr/libexec/reprove/bwrap --unshare-all --uid 0 --cap-add ALL --ro-bind / / "$@"; }
step 'capability through the launcher' launch hostname mine
step 'capability as a false bubblewrap' launch --ro-bind /usr/bin/busybox /usr/bin/bwrap --argv0 hostname /usr/bin/bwrap mine
step removal "$reprove" setup --apparmor --remove
step 'left after removal' leftovers
step 'doctor after removal' user "$reprove" doctor
step log dmesg
poweroff -f
