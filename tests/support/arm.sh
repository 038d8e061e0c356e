#!/usr/bin/env bash
# Runs a command as if this host were aarch64 with 64 KiB pages, as GH200 and GB200 nodes are.
#
#   arm.sh COMMAND...
#
# cc then builds for aarch64, and QEMU runs what it has built. The shell and its tools stay the host's.
# It needs root, and its mounts vanish with it. The status is 77 where something is missing.
set -euo pipefail

triple=aarch64-linux-gnu
root=/var/tmp/tp-validate-arm64
rule=/usr/lib/binfmt.d/qemu-aarch64.conf

skip() {
    echo "skip aarch64: $*"
    exit 77
}

# Unpacks Debian's libraries for aarch64 without installing them.
fetch_libraries() {
    local packages=libc6-dev,libjansson-dev,check,libsubunit-dev,libpmix-dev,libibverbs-dev,libslurm-dev mirror
    # shellcheck disable=SC2016 # apt's own placeholders
    mirror=$(apt-get indextargets --format '$(CODENAME) $(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
    rm -rf $root
    mmdebstrap --quiet --variant=extract --arch=arm64 --include=$packages "${mirror% *}" $root "${mirror#* }" ||
        skip "Debian did not supply its libraries"
    mkdir -p $root/tools $root/libraries
    cp -a $root/{,usr/}lib/$triple $root/libraries
    ln -s $triple/ld-linux-aarch64.so.1 $root/libraries
    ln -s /usr/bin/$triple-gcc $root/tools/cc
}

if [[ ${1:-} != --inside ]]; then
    ((EUID == 0)) || skip "the emulator's mounts need root"
    [[ -x /usr/bin/$triple-gcc && -x /usr/bin/mmdebstrap && -e $rule ]] ||
        skip "install gcc-$triple, mmdebstrap and qemu-user-static"
    [[ -L $root/tools/cc ]] || fetch_libraries
    exec unshare --mount "$0" --inside "$@"
fi

mount -t binfmt_misc none /proc/sys/fs/binfmt_misc || skip "the kernel has no binfmt_misc"
cat $rule 2>/dev/null >/proc/sys/fs/binfmt_misc/register || [[ -e /proc/sys/fs/binfmt_misc/qemu-aarch64 ]]
mount -t overlay none -o lowerdir=$root/libraries:/usr/lib /usr/lib
export PATH=$root/tools:$PATH PKG_CONFIG_LIBDIR=/usr/lib/$triple/pkgconfig QEMU_PAGESIZE=65536 TPV_HOST=$triple
export QEMU_LD_PREFIX=/ # with any other, QEMU takes a lock that a forked child may find held for good
exec "${@:2}"
