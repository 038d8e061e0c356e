#!/usr/bin/env bash
# Builds the project and runs its Slurm tests on another release of Debian, and so of Slurm, in a
# debootstrap folder. Needs root, debootstrap and about 1 GB; the folder is kept for the next run.
#
#   debian.sh RELEASE [TEST...]        (such as trixie or forky; by default every test)
#
# FOLDER replaces /var/tmp/tpv-RELEASE, and MIRROR the Debian mirror that apt uses here. The settings
# of tests/lib.sh and tests/slurm/common.bash that choose tests and their cluster are passed on.
set -euo pipefail

source=$(cd "$(dirname "$0")/.." && pwd)
release=${1:?name a release of Debian, such as trixie}
root=$(realpath -m "${FOLDER:-/var/tmp/tpv-$release}")

die() {
    echo "debian.sh: $*" >&2
    exit 1
}

mirror() {
    # shellcheck disable=SC2016 # apt's own placeholders
    apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1
}

bootstrap() {
    local from=${MIRROR:-$(mirror)}
    [[ -n $from ]] || die "apt knows no Debian mirror; run apt-get update, or set MIRROR"
    debootstrap --variant=minbase "$release" "$root" "$from" sid # that script serves every release
}

# The mounts belong to a namespace of their own, and vanish with it. Under a mere chroot, users
# could make no namespaces.
inside() {
    # shellcheck disable=SC2016 # for the inner shell
    unshare --mount sh -ec 'mount --bind "$0" "$0"; for d in proc sys dev; do mount --rbind /$d "$0/$d"; done
        cd "$0"; pivot_root . mnt; umount -l mnt; exec "$@"' "$root" /usr/bin/env -i HOME=/root PATH=/usr/sbin:/usr/bin \
        TPV_FULL="${TPV_FULL:-}" TPV_ONLY="${TPV_ONLY:-}" CGROUPS="${CGROUPS:-}" STEPMGR="${STEPMGR:-}" \
        TPV_TEST_TIMEOUT="${TPV_TEST_TIMEOUT:-}" "$@"
}

((EUID == 0)) || die "debootstrap and mounts need root"
[[ -e $root/etc/debian_version && ! -e $root/debootstrap ]] || bootstrap
grep -q "$release" "$root/usr/lib/os-release" || die "$root holds something other than $release"
cp -L /etc/hosts /etc/resolv.conf "$root/etc/"
mkdir -p "$root/src/build"
[[ ! -d /usr/local/include/tp-validate-build ]] || cp -r /usr/local/include/tp-validate-build "$root/usr/local/include/"
git -C "$source" ls-files -z | tar -C "$source" --null -T - -c | tar -C "$root/src" -x

# shellcheck disable=SC2016 # for the inner shell
inside bash -ec 'cd /src
    slurm/deps.sh build cluster test ${TPV_FULL:+slurmdbd mariadb-server}
    [[ -e build/Makefile ]] || (autoreconf -i && cd build && ../configure --enable-werror) >/dev/null
    make -k -s -C build -j "$(nproc)" check TESTS= >/dev/null
    srun --version 2>/dev/null || slurmd -V
    (($#)) || set -- tests/slurm/*.sh
    for test; do "$test" || (($? == 77)) || failed=1; done
    exit "${failed:-0}"' bash "${@:2}"
