# An invented report of a healthy cluster with $nodes nodes of 8 GPUs. $checks is what --list prints.
def rank($r):
  {rank: $r, node: "n\($r / 8 | floor + 1)",
   gpu: {uuid: "GPU-\($r)", pci: "0000:\($r % 8 + 1)9:00.0", name: "NVIDIA H100 80GB HBM3", index: ($r % 8)},
   rates: {memory_gbps: (3000 + $r % 8), matmul_tflops: 700}};
def size($bytes; $gbps):
  {collective: "allreduce", bytes: $bytes, us: ($bytes / $gbps / 500), algbw_gbps: ($gbps / 2), busbw_gbps: $gbps};
def check:
  {name: ., status: "pass", cases: 18, seconds: 0.25, detail: "",
   metrics: (if . == "collectives" then {sizes: [size(65536; 5), size(1048576; 60), size(268435456; 400)]} else {} end)};
{
  schema: 1, version: "1.0.0", verdict: "pass", level: "standard", backend: "cuda", bootstrap: "pmix",
  job: 12, seed: 42, seconds: 2.5, drill: false, world: (8 * $nodes), shared: false, site: {},
  nccl: {version: "2.28.9", path: "/usr/lib/x86_64-linux-gnu/libnccl.so.2"}, findings: [],
  ranks: [rank(range(8 * $nodes))],
  checks: [$checks | splits("\n") | split(" ")[0] | check],
  links: [range(8 * ([$nodes, 4] | min)) as $from | (range(8) + $from - $from % 8) as $to
          | select($from != $to) | {from: $from, to: $to, name: "peer_copy_gbps", value: 370.5}]
}
