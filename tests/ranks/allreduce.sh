#!/usr/bin/env bash
# The custom all-reduce on the host back end.
# shellcheck source=tests/gpu/allreduce/common.bash
. "$(dirname "$0")/../gpu/allreduce/common.bash"

BACKEND=host CALLS=300 LARGEST=20000

need_backend() { :; }

full_a_longer_soak_with_large_messages() { at_once soak 4 5000 9437184; }

run_tests
