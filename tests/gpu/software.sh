#!/usr/bin/env bash
# --nccl-library=auto against what a real PyTorch has loaded.
# shellcheck source=tests/ranks/findings.bash
source "$(dirname "$0")/../ranks/findings.bash"

write_program() {
    nvidia-smi -L 2>/dev/null | grep -q '^GPU' || skip "no GPU"
    python3 -c 'import importlib.util as u; exit(not u.find_spec("torch"))' || skip "PyTorch is not installed"
    cat >maps.py <<'PROGRAM'
import torch
torch.ones(8, 8, device="cuda", dtype=torch.bfloat16).matmul(torch.ones(8, 8, device="cuda", dtype=torch.bfloat16))
print(*{line.split()[-1] for line in open("/proc/self/maps") if "libnccl" in line or "libcublasLt" in line}, sep="\n")
PROGRAM
}

# expect_same_libraries FOUND PROGRAM COMMAND...: the validation is told of PROGRAM, and COMMAND is run.
expect_same_libraries() {
    "${@:3}" maps.py >loaded
    TP_VALIDATE_PLUGIN_PROGRAM=$2 validate --ranks=1 --checks=compute-rate,tp-allreduce
    cat loaded
    jq -c '[(.nccl | .version, .path, .found), .checks[0].detail]' out
    expect_pass
    expect_json ".nccl | .found == \"$1\" and .path == \"$(grep libnccl loaded)\""
    expect_json ".checks[0].detail | contains(\"$(grep libcublasLt loaded)\")"
}

test_python() {
    write_program
    expect_same_libraries python python3 python3
}

test_torchrun() {
    write_program
    expect_same_libraries python 'torchrun --nproc-per-node=1' torchrun --nproc-per-node=1 --master-addr=127.0.0.1
}

test_only_a_virtual_environment_is_active() {
    write_program
    python3 -m venv --without-pip venv
    ln -s "$(python3 -c 'import importlib.util as u; print(u.find_spec("torch").origin[:-17])')"* venv/lib/python3*/site-packages
    VIRTUAL_ENV=$PWD/venv expect_same_libraries active-environment '' venv/bin/python
}

run_tests
