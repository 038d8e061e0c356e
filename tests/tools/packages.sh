#!/usr/bin/env bash
# The ways that a site gets tp-validate: the tarball, a clone, and the Debian and RPM packages.
# shellcheck source=tests/lib.sh
source "$(dirname "$0")/../lib.sh"
# shellcheck source=tests/support/pages.bash
source "$TPV_SOURCE/tests/support/pages.bash"
# shellcheck source=tests/support/software.bash
source "$TPV_SOURCE/tests/support/software.bash"

export TPV_TEST_TIMEOUT=3000
MAKEFLAGS=${MAKEFLAGS:--j$(nproc)}
export MAKEFLAGS

# Kernels for one architecture build much sooner, and no GPU is used here.
options=(--with-cuda-arch=90)
version=$("$TPV_COMMAND" --version | cut -d ' ' -f 2)
first_release=67d5631

need() { command -v "$1" >/dev/null || skip "$1 is not installed"; }
need_checkout() { [[ -e $TPV_SOURCE/.git ]] || skip "this is not a git checkout"; }

need_cluster() {
    need slurmctld
    ((EUID == 0)) || skip "the private cluster needs root"
}

step() {
    capture "$@"
    expect_status 0
}

# Leaves the release as ./source, and its tarball beside that.
unpack_tarball() {
    step make -C "$TPV_BUILD" dist
    mv "$TPV_BUILD"/tp-validate-*.tar.gz .
    mkdir source
    tar -xf tp-validate-*.tar.gz -C source --strip-components=1
}

# Installs ./source in ./prefix, and removes it.
install_source() {
    (cd source && ./configure --prefix="$OLDPWD/prefix" "${options[@]}") >out
    step make -C source install
    step make -C source installcheck
    rm -rf source
}

need_no_installation() {
    [[ ! -e /usr/bin/tp-validate && ! -e /etc/tp-validate.conf ]] || skip "the machine has a tp-validate of its own"
}

build_deb() { CUDA_FLAGS=$2 DEB_BUILD_OPTIONS=nocheck step env -C "$1" dpkg-buildpackage -us -uc -b; }

# start_cluster PLUGSTACK: runs until the test ends, and is followed by the command in $uninstall.
start_cluster() {
    PLUGSTACK=$1 step "$TPV_SOURCE/slurm/cluster.sh" up "$PWD/cluster"
    trap '"$TPV_SOURCE/slurm/cluster.sh" down "$PWD/cluster"; eval "${uninstall:-}"' EXIT
    # shellcheck source=/dev/null
    source cluster/env.sh
}

expect_main_job() {
    local job=(srun -N2 -n4 --tp-validate=quick)
    step "${job[@]}" --tp-validate-args=--backend=host echo started
    [[ $(grep -c started out) == 4 ]] || fail "the program did not run on every rank"
    expect_text cluster/log/slurmd-n2.log 'tp-validate: .*verdict=pass.* ranks=4'

    capture "${job[@]}" --tp-validate-args='--backend=host --inject=corrupt,rank=3' echo started
    expect_status 3
    expect_no_text out started
}

test_the_tarball_holds_every_source_and_nothing_built() {
    need_checkout
    unpack_tarball
    git -C "$TPV_SOURCE" ls-files -- ':!.*' ':!*/.git*' | sort >tracked
    (cd source && find . ! -type d -printf '%P\n') | sort | comm -23 tracked - >out
    [[ ! -s out ]] || fail "the tarball lacks these files"
    find source -name '*.o' -o -name '*.lo' -o -name '*.fatbin' -o -name '*.[1358]' >out
    [[ ! -s out ]] || fail "the tarball holds these products"
    expect_text source/packaging/tp-validate.spec "^Version: +$version$"
}

test_the_version_stands_in_one_place() {
    need_checkout
    git -C "$TPV_SOURCE" grep -l -F "$version" -- ':!NEWS' ':!tests' >out
    [[ $(<out) == configure.ac ]] || fail "other files hold the version too"
}

test_the_installed_example_builds_and_the_installed_links_work() {
    step make -C "$TPV_BUILD" install DESTDIR="$PWD/root"
    step make -C "$TPV_BUILD" installcheck DESTDIR="$PWD/root"
    expect_text out '^verdict: pass'
    expect_links_work "$(dirname "$(find root -name README.md)")"
}

test_the_library_finds_its_program_after_the_caller_has_moved() {
    cc -o moves -I"$TPV_SOURCE/lib" -x c - -L"$TPV_BUILD/.libs" -ltpvalidate <<'SOURCE'
#include <tpvalidate.h>
#include <unistd.h>
int main(int argc, const char *const *argv)
{
    tpv_config *config = tpv_config_new();
    if (chdir("/") < 0 || tpv_config_parse(config, argc - 1, argv + 1) < 0)
        return 2;
    return tpv_report_status(tpv_validate(config));
}
SOURCE
    ln -s "$TPV_BUILD/.libs" libs
    LD_LIBRARY_PATH=libs step ./moves --backend=host --checks=tp-allreduce
}

full_distcheck_passes() {
    step make -C "$TPV_BUILD" distcheck DISTCHECK_CONFIGURE_FLAGS="${options[*]}"
    rm "$TPV_BUILD"/tp-validate-*.tar.gz
}

full_the_tarball_installs_and_runs_the_main_job() {
    need_cluster
    unpack_tarball
    AUTOCONF=false AUTOMAKE=false ACLOCAL=false install_source
    start_cluster "required $PWD/prefix/lib/slurm/spank_tp_validate.so"
    expect_main_job

    mkdir prefix/etc
    echo 'seed = 77' >prefix/etc/tp-validate.conf
    TPV_COMMAND=prefix/bin/tp-validate validate --backend=host --level=quick
    expect_json '.seed == 77'
}

full_a_clone_installs_and_runs_the_main_job() {
    need_cluster
    need_checkout
    step git clone "file://$TPV_SOURCE" source
    step autoreconf -i source
    install_source
    start_cluster "required $PWD/prefix/lib/slurm/spank_tp_validate.so"
    expect_main_job
}

full_the_debian_package_does_nothing_until_it_is_enabled() {
    local release
    need_cluster
    need dh
    need_no_installation
    unpack_tarball
    build_deb source "${options[*]}"

    start_cluster "include $PWD/enabled/*.conf"
    release=$(srun --version | grep -Eo '[0-9]+\.[0-9]+' | head -n 1)
    dpkg-deb --field tp-validate_*.deb Depends >depends
    expect_text depends "slurm[a-z-]* \(>= $release\), slurm[a-z-]* \(<< $release\.999\)"
    dpkg-deb --contents tp-validate_*.deb >contents
    expect_no_text contents ' \./etc/|systemd'
    dpkg-deb --extract tp-validate_*.deb unpacked
    expect_links_work unpacked/usr/share/doc/tp-validate

    uninstall='dpkg --purge tp-validate'
    step dpkg --install "tp-validate_$version"_*.deb
    step srun -N2 true
    expect_no_text cluster/log/slurmd-n1.log 'tp-validate:'

    mkdir enabled
    cp /usr/share/tp-validate/slurm/plugstack.conf enabled/
    expect_main_job
}

full_an_upgrade_from_the_first_package_keeps_the_sites_files() {
    need_cluster
    need dh
    need_no_installation
    git -C "$TPV_SOURCE" archive --prefix=first/ $first_release | tar -x || skip "git does not have the first release"
    build_deb first --without-cuda
    unpack_tarball
    build_deb source --without-cuda

    start_cluster "include $PWD/site/*.conf"
    uninstall='dpkg --purge tp-validate; rm -f /etc/tp-validate.conf'
    step dpkg --install tp-validate_1.0.0_*.deb
    mkdir site
    cp /usr/share/tp-validate/slurm/plugstack.conf site/
    printf '%s\n' 'backend = host' 'seed = 77' 'max-drained = 4' >/etc/tp-validate.conf
    step tp-validate --report=site/baseline.json
    step srun -N2 --tp-validate=quick true
    sha256sum /etc/tp-validate.conf site/* >sums

    step dpkg --install "tp-validate_$version"_*.deb
    step sha256sum --check sums
    TPV_COMMAND=tp-validate validate --baseline=site/baseline.json
    expect_json ".version == \"$version\" and .seed == 77 and .baseline.compared > 0"
    step tp-validate doctor
    expect_main_job
}

# AlmaLinux 8's C library and kernel headers, and the same release of GCC. Other libraries are the host's.
use_the_oldest_toolchain() {
    [[ $(uname -m) == x86_64 ]] || return 0
    from_conda gcc-8 gcc_impl_linux-64=8.4.0 sysroot_linux-64=2.28
    export CC=$conda/bin/x86_64-conda-linux-gnu-gcc CPPFLAGS='-idirafter /usr/include' JANSSON_CFLAGS=' '
    mkdir jansson
    cp "$(cc -print-file-name=libjansson.so)" jansson/
    export JANSSON_LIBS="-L$PWD/jansson -ljansson" LDFLAGS=-Wl,--allow-shlib-undefined
}

# Debian's rpm knows nothing of dpkg's packages, hence --nodeps.
full_the_rpm_installs_and_runs_the_main_job() {
    need_cluster
    need rpmbuild
    need_no_installation
    unpack_tarball
    use_the_oldest_toolchain
    step rpmbuild -tb --nodeps --without cuda --define "_topdir $PWD/rpm" tp-validate-*.tar.gz
    rpm -qlp rpm/RPMS/*/"tp-validate-$version"-*.rpm >contents
    expect_no_text contents '^/etc/'

    start_cluster "include $PWD/enabled/*.conf"
    uninstall="rpm --dbpath $PWD/database --erase tp-validate"
    step rpm --dbpath "$PWD/database" --install --nodeps rpm/RPMS/*/"tp-validate-$version"-*.rpm
    [[ -z ${CC:-} ]] || grep -aq 'GCC: .* 8\.4\.0' /usr/bin/tp-validate || fail "another compiler has built it"
    expect_links_work /usr/share/doc/tp-validate
    mkdir enabled
    cp /usr/share/tp-validate/slurm/plugstack.conf enabled/
    step tp-validate doctor
    expect_main_job
}

run_tests
