#!/usr/bin/env bash
# Installs a build into a scratch folder from which any user can run it, whatever its prefix.
#
#   stage.sh BUILD DIR
#
# DIR/plugstack then holds the plugin's line for plugstack.conf, DIR/tp-validate is the command,
# and DIR/share holds the scripts for a site. BUILD may also be a folder that this script has
# staged before, as on a host without the build tools.
set -euo pipefail

[[ $# == 2 ]] || {
    echo "usage: stage.sh BUILD DIR" >&2
    exit 2
}
umask 022
mkdir -p "$2"
dir=$(realpath "$2")
if [[ -e $1/plugstack ]]; then
    cp -a "$1/root" "$dir"
elif ! make -C "$1" install DESTDIR="$dir/root" >"$dir/install.log" 2>&1; then
    tail -n 20 "$dir/install.log" >&2
    exit 1
fi

installed() { find "$dir/root" -path "*/$1" -print -quit; }

plugin=$(installed spank_tp_validate.so)
[[ -n $plugin ]] || {
    echo "$1 was built without the Slurm plugin" >&2
    exit 77
}
cat >"$dir/tp-validate" <<SCRIPT
#!/bin/sh
export LD_LIBRARY_PATH="${plugin%/slurm/*}\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
exec "$(installed bin/tp-validate)" "\$@"
SCRIPT
chmod 755 "$dir" "$dir/tp-validate"
ln -sfn "$(dirname "$(installed slurm/health-check.sh)")" "$dir/share"
echo "required $plugin command=$dir/tp-validate state=$dir/state" >"$dir/plugstack"
