#!/bin/sh
# Makes the kernel and the root of the emulated machine in which the AppArmor profile is tested, under target/.
# They are Debian 13's: the AppArmor of Debian 12 knows nothing of user namespaces.
set -eu
folder="$(dirname "$0")/../../target/apparmor-machine"
packages=apparmor,bubblewrap,busybox-static,coreutils,dash,gcc,libc6-dev,linux-image-cloud-amd64,util-linux
if ! grep -qsx "$packages" "$folder/installed"; then
    root=$(mktemp -d)
    trap 'rm -rf "$root"' EXIT
    mmdebstrap --quiet --variant=extract --include="$packages" trixie "$root"
    mkdir -p "$folder"
    cp "$root"/boot/vmlinuz-* "$folder/kernel"
    rm -r "${root:?}/boot" "$root/usr/lib/modules" "$root/usr/share/doc" "$root/usr/share/locale"
    for name in bin sbin lib lib64; do ln -sfn "usr/$name" "$root/$name"; done
    (cd "$root" && find . | cpio --quiet --create --format newc) >"$folder/root.cpio"
    echo "$packages" >"$folder/installed"
fi
