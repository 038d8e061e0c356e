# shellcheck shell=bash
# Python environments and container images, made up of the stand-ins.

STANDINS=$TPV_BUILD/tests/standins/cluster/.libs

need_standins() { [[ -e $STANDINS/libnccl.so.2 ]] || skip "the stand-in for NCCL is not built"; }

# nccl_in FOLDER RELEASE
nccl_in() {
    need_standins
    install -D "$STANDINS/libnccl.so.2" "$1/libnccl.so.2"
    echo "$2" >"$1/libnccl.so.2.version"
}

# driver_in FOLDER
driver_in() {
    need_standins
    install -D "$STANDINS/libcuda.so.1" "$1/libcuda.so.1"
}

# wheel PREFIX RELEASE: a virtual environment, whose Python leaves ./ran if it is run.
wheel() {
    nccl_in "$1/lib/python3.11/site-packages/nvidia/nccl/lib" "$2"
    mkdir -p "$1/bin" base/bin
    echo 'int creat(const char *, unsigned); int main(void) { return creat("ran", 0644) < 0; }' |
        cc -x c -o base/bin/python3.11 -
    ln -s "$PWD/base/bin/python3.11" "$1/bin/python"
    echo "home = $PWD/base/bin" >"$1/pyvenv.cfg"
}

# image FOLDER [GLIBC]: BusyBox, the driver and NCCL 2.26.2, on that folder's C library or the host's.
image() {
    local library from=${2:-$(dirname "$(realpath "$(cc -print-file-name=libc.so.6)")")} loader
    command -v busybox >/dev/null || skip "busybox is not installed"
    loader=$(readelf -l /bin/true | grep -Po 'interpreter: \K[^]]*')
    mkdir -p "$1"/{bin,dev,etc,home,opt/lib,proc,root,sys,tmp,var/tmp}
    install -D "$from/${loader##*/}" "$1$loader"
    for library in c.so.6 m.so.6 dl.so.2 pthread.so.0 rt.so.1; do cp "$from/lib$library" "$1/opt/lib"; done
    cp "$(command -v busybox)" "$1/bin"
    for library in $(busybox --list); do [[ -e $1/bin/$library ]] || ln -s busybox "$1/bin/$library"; done
    cp /etc/passwd /etc/group "$1/etc"
    driver_in "$1/opt/lib"
    nccl_in "$1/opt/lib" 22602
    echo NCCL_IB_TC=106 >"$1/etc/nccl.conf"

    # The first is for enroot, and the second for Apptainer.
    printf '%s\n' PATH=/bin LD_LIBRARY_PATH=/opt/lib NCCL_FROM=image >"$1/etc/environment"
    mkdir -p "$1/.singularity.d/env"
    sed 's/^/export /' "$1/etc/environment" >"$1/.singularity.d/env/90-environment.sh"
    chmod -R a+rX "$1"
}

# Leaves in $old_glibc the folder of a real glibc 2.28.
need_old_glibc() {
    from_conda sysroot "sysroot_linux-$(uname -m | sed s/x86_64/64/)=2.28" --no-deps
    # shellcheck disable=SC2034 # for the caller
    old_glibc=$(echo "$conda"/*/sysroot/lib64)
}

# from_conda NAME PACKAGE OPTION...: installs it once where every user can read it, which is $conda.
from_conda() {
    conda=/var/tmp/tp-validate-$1
    [[ -d $conda/conda-meta ]] && return
    command -v micromamba >/dev/null || skip "micromamba is not installed, to fetch $2"
    micromamba create -q -y --override-channels -c conda-forge -p "$conda" "${@:2}" >/dev/null ||
        skip "conda-forge did not supply $2"
}
