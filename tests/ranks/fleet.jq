# Adds a network to a report of cluster.jq: leaves of $leaf nodes, adapters, and round trips between
# nodes at rates that vary a little. $partners is how many other nodes each has met.
def noise($a; $b): 1 - (($a * 7919 + $b * 104729) % 97) / 2500;
def transfer($rank; $route; $peer):
  {rank: $rank, adapter: "mlx5_\($rank % 8)", port: 1, board: "", addressing: "InfiniBand", mtu: 4096,
   incidental: false, route: $route, peer: $peer, peer_adapter: "mlx5_\($rank % 8)", peer_port: 1, end: "pass",
   why: "", passed_bytes: 4194304, at_bytes: 4194304, gbps: (46 * noise($rank; $peer)), expected_gbps: 44.8};
def curve($bytes): $bytes * 2 / (1200e3 + $bytes * 2 / 372);
.world as $world | ($world / 8) as $nodes
| .ranks |= map(.switch = "leaf\(.rank / 8 / $leaf | floor + 1)" | .expected = {memory_gbps: 3017})
| .links += [range($nodes) as $a | range(1; $partners + 1) as $k
             | (if $partners >= $nodes - 1 then $a + $k else ($a + $k * 61) % $nodes end) as $b
             | select($b < $nodes and $b != $a)
             | {from: (8 * $a), to: (8 * $b), name: "pair_gbps", value: (43 * noise($a; $b)), expected: 44.9}]
| .transfers = [range($world) | transfer(.; "gpu"; .), transfer(.; "rail"; (. + 8) % $world)]
| .coverage = {node_pairs: ($nodes * ($nodes - 1) / 2), rdma_ports: $world,
               timed_node_pairs: ([.links[] | select(.name == "pair_gbps")] | length)}
| (.checks[] | select(.name == "collectives").metrics.sizes) =
    [range(16; 31) | exp2 | curve(.) as $rate
     | {collective: "allreduce", bytes: ., us: (. / $rate / 500), algbw_gbps: ($rate / 2),
        busbw_gbps: ($rate * 0.93), expected_busbw_gbps: $rate}]
