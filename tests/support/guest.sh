#!/usr/bin/env bash
# Runs a command in an emulated Linux guest that has real RDMA verbs (soft-RoCE), on a host whose kernel has none.
#
#   guest.sh COMMAND...
#
# The guest sees the host's files read-only, with the current folder writable at the same path. It has no
# network card. Its adapters rxe0 to rxe2 sit on veth links nic0 to nic2 (192.0.2.1 to .3),
# whose far ends port0 to port2 meet in one bridge. Plant faults on those ports.
#
# It keeps Debian's kernel, unpacked, in the folder guest of TPV_BUILD.
#
# Needs Debian's qemu-system-x86 busybox-static cpio kmod iproute2 ibverbs-providers.
set -euo pipefail
cache=$TPV_BUILD/guest
run=$(mktemp -d "$PWD/.guest.XXXXXX")
trap 'rm -rf "$run"' EXIT

prepare() {
    local image release module
    mkdir -p "$cache/initrd/bin" && cd "$cache"
    image=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }')
    apt-get -qq download "$image" 2>/dev/null && dpkg -x linux-image*.deb kernel && rm linux-image*.deb
    release=${image#linux-image-}
    depmod -b kernel "$release"
    cp "$(command -v busybox)" initrd/bin/
    for module in virtio_pci 9pnet_virtio 9p veth bridge sch_netem crc32_generic rdma_rxe rdma_ucm; do
        modprobe -d kernel -S "$release" --show-depends "$module"
    done | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
        cp "$module" initrd/ && basename "$module"
    done >initrd/modules
    cat >initrd/init <<'INIT'
#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in $(cat /modules); do insmod "/$module" 2>/dev/null; done
mkdir /host
mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 root /host
mount -t proc proc /host/proc && mount -t sysfs sys /host/sys && mount -t devtmpfs dev /host/dev
ln -s /proc/self/fd /host/dev/fd && mkdir /host/dev/shm && mount -t tmpfs shm /host/dev/shm && mount -t tmpfs run /host/run
mount -t cgroup2 cgroup /host/sys/fs/cgroup
mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000 work "/host$work"
chroot /host /bin/bash "$script"
sync
poweroff -f
INIT
    chmod +x initrd/init
    ln -sf "kernel/boot/vmlinuz-$release" vmlinuz
    (cd initrd && find . | cpio --quiet -o -H newc) >initrd.img
}
[[ -e $cache/initrd.img ]] || (prepare)

cat >"$run/script" <<SCRIPT
export PATH=${PATH@Q}
cd ${PWD@Q} && ulimit -l unlimited && ip link set lo up
ip link add fabric type bridge && ip link set fabric arp off up
ip rule add pref 100 lookup local && ip rule del pref 0
for ((i = 0; i < 3; i++)); do
    ip link add nic\$i mtu 9000 type veth peer name port\$i mtu 9000
    ip link set port\$i master fabric up && ip address add 192.0.2.\$((i + 1))/24 dev nic\$i
    ip link set nic\$i up && rdma link add rxe\$i type rxe netdev nic\$i
    # Traffic between two adapters must cross the bridge, and not take the short cut through lo.
    sysctl -qw net.ipv4.conf.nic\$i.{accept_local=1,arp_ignore=1,rp_filter=0}
    ip route add 192.0.2.0/24 dev nic\$i table \$((10 + i))
    ip route add local 192.0.2.\$((i + 1)) dev nic\$i table \$((10 + i))
    ip rule add pref 10 iif lo from 192.0.2.\$((i + 1)) lookup \$((10 + i))
done
${*@Q}
echo \$? >${run@Q}/status
SCRIPT
timeout "900" qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 2G -nic none -display none -serial stdio \
    -no-reboot -kernel "$cache/vmlinuz" -initrd "$cache/initrd.img" \
    -append "console=ttyS0 loglevel=1 panic=-1 work=$PWD script=$run/script" \
    -virtfs local,path=/,mount_tag=root,security_model=none,readonly=on,multidevs=remap \
    -virtfs "local,path=$PWD,mount_tag=work,security_model=none" </dev/null | tr -d '\r'
exit "$(cat "$run/status" 2>/dev/null || echo 125)"
