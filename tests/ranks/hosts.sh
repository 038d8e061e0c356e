#!/usr/bin/env bash
# Jobs across four hosts, n1 to n4, each in network and UTS namespaces of its own, launched through
# Open MPI's PMIx. The script is in a network namespace too, so no packet can leave the test.
#
# eth0 joins all hosts. n2 and n3 also have a cable of their own, "direct", which carries their
# traffic to each other and is the link that tests break. bond0.7 of each host leads nowhere.
if [[ ${1:-} == --on ]]; then
    exec nsenter --net --uts --target "$(<"$TPV_HOSTS/$2")" sh -c "${*:3}"
fi

# shellcheck source=tests/ranks/findings.bash
source "$(dirname "$0")/findings.bash"

if [[ -n ${TPV_FULL:-} && -z ${TPV_HOSTS:-} ]] && unshare --net --uts true 2>/dev/null; then
    TPV_HOSTS=$(mktemp -d) exec unshare --net --uts "$0"
fi

script=$(realpath "$0")
on() { "$script" --on "$@"; }
is_named() { [[ $(on "$1" hostname) == "$1" ]]; }

add_host() {
    local host=n$1
    unshare --net --uts sh -c "hostname $host; exec sleep 1800" </dev/null >/dev/null 2>&1 &
    echo $! >"$TPV_HOSTS/$host"
    wait_until 10 is_named "$host"
    ip link add name "to-$host" master switch up type veth peer name eth0 netns $!
    on "$host" "ip link set lo up && ip address add 10.77.0.$1/24 dev eth0 && ip link set eth0 up &&
        ip link add name bond0.7 type veth peer name stub && ip link set stub up &&
        ip address add 10.78.$1.1/24 dev bond0.7 && ip link set bond0.7 up"
}

build_network() {
    local host
    ip link set lo up
    ip link add name switch up type bridge
    ip address add 10.77.0.254/24 dev switch
    for host in 1 2 3 4; do add_host "$host"; done
    ip link add name direct netns "$(<"$TPV_HOSTS/n2")" type veth \
        peer name direct netns "$(<"$TPV_HOSTS/n3")"
    on n2 'ip link set direct up && ip route add 10.77.0.3 dev direct src 10.77.0.2'
    on n3 'ip link set direct up && ip route add 10.77.0.2 dev direct src 10.77.0.3'
}

remove_network() {
    cat "$TPV_HOSTS"/n? | xargs -r kill
    rm -rf "$TPV_HOSTS"
}

# across HOSTS OPTION...: two ranks on each of the first so many hosts.
across() {
    [[ -n ${TPV_HOSTS:-} ]] || skip "network namespaces need root"
    command -v mpirun >/dev/null || skip "mpirun is not installed"
    rm -f report.json
    capture mpirun --allow-run-as-root --bind-to none --host "$(seq -s , -f 'n%g:2' "$1")" \
        --mca plm_rsh_agent "$script --on" --mca plm_rsh_no_tree_spawn 1 --mca routed direct \
        --mca oob_tcp_if_include 10.77.0.0/24 --mca orte_abort_on_non_zero_status 0 \
        "$TPV_COMMAND" --backend=host --level=quick --interface=eth0 --report="$PWD/report.json" \
        "${@:2}"
    mv report.json out
}

# expect_nodes VERDICT NODES: the verdict, and a list of each such finding's nodes.
expect_nodes() {
    expect_json ".verdict == \"$1\""
    expect_json "[.findings[] | select(.verdict == \"$1\") | .nodes] | sort == $2"
}

shape_link() {
    trap 'on n2 tc qdisc del dev direct root' EXIT
    on n2 "tc qdisc add dev direct root $*"
}

full_healthy_hosts_pass() {
    across 4
    expect_nodes pass '[]'
    expect_json '.bootstrap == "pmix" and ([.ranks[].node] | unique | length) == 4'
    NCCL_SOCKET_IFNAME='=eth0' across 4 --checks=interfaces
    expect_nodes pass '[]'
}

full_a_dropped_link_is_named() {
    [[ -z ${TPV_HOSTS:-} ]] || {
        trap 'on n2 nft flush ruleset' EXIT
        on n2 "nft 'add table ip test; add chain ip test in { type filter hook input priority 0; };
            add rule ip test in iifname direct drop'"
    }
    across 4 --checks=interfaces,collectives
    expect_nodes hardware '[["n2", "n3"]]'
    expect_finding hardware 'link between n2 and n3'
}

full_a_slow_link_is_named() {
    [[ -z ${TPV_HOSTS:-} ]] || shape_link tbf rate 1mbit burst 1600 latency 2s
    across 4 --checks=pairs
    expect_nodes warn '[["n2", "n3"]]' # it has no witness
    expect_finding warn 'link between n2 and n3 is slow'
}

full_a_node_its_uplink_and_one_gpus_uplink_are_told_apart() {
    across 4 --inject=corrupt,node=n3
    expect_nodes hardware '[["n3"]]'
    expect_finding hardware 'each rank of n3 '
    across 4 --inject=corrupt,node=n2,across-nodes
    expect_nodes hardware '[["n2"]]'
    expect_finding hardware 'n2 sends wrong data to every other node'
    across 3 --inject=corrupt,rank=5,across-nodes
    expect_json '[.findings[].ranks] == [[5]]'
    expect_finding hardware 'every partner on another node'
}

full_one_of_two_nodes_is_named() {
    across 2 --timeout=30 --inject=hang,node=n2
    expect_nodes hardware '[["n2"]]'
    across 2 --inject=crash,rank=2
    expect_json '[.findings[] | [.verdict, .ranks]] == [["hardware", [2]]]'
}

full_sums_that_are_wrong_only_across_nodes_are_the_software() {
    across 2 --inject=corrupt,rank=all,across-nodes,collective=allreduce,operator=sum,min-bytes=196K
    expect_nodes setup '[[]]'
    expect_finding setup 'across nodes.*from 196 KiB up.*allreduce sum.*NCCL_NVLS_ENABLE=0'
}

full_an_interface_that_a_prefix_matches_by_mistake_is_named() {
    NCCL_SOCKET_IFNAME=bond0 across 2
    expect_nodes setup '[[], []]' # a mistake that every node shares has no culprit
    expect_finding setup 'n2: NCCL would use bond0.7 \(10.78.2.1\).*as a prefix.*leading ='
}

if [[ -n ${TPV_HOSTS:-} ]]; then
    export TPV_HOSTS
    trap remove_network EXIT
    (set -e && build_network) || fail "could not build the network"
fi
run_tests
