#include "common/config/options.h"

/* Each in the order of its enumeration. */
TPV_VOCABULARY(switches, "off", "on")
TPV_VOCABULARY(formats, "text", "json", "junit", "prometheus", "nodes", "csv", "html")
TPV_VOCABULARY(pairings, "sample", "all")
TPV_VOCABULARY(fail_actions, "stop", "continue", "requeue")
TPV_VOCABULARY(untested_actions, "stop", "continue")
TPV_VOCABULARY(aftermaths, "quick", "passive", "off")
TPV_VOCABULARY(records, "all", "faults", "off")

#define VALUE(type, member)                                                                        \
    &tpv_type_##type, offsetof(struct tpv_values, member), sizeof(((struct tpv_values *)0)->member)
#define SETTING(type, member) VALUE(type, settings.member)
#define WORD(member, words) SETTING(word, member), words
#define COUNT(member, least, most) SETTING(count, member), NULL, least, most

/* For a type whose parser needs more than one member. */
#define SETTINGS(type) VALUE(type, settings)

static const struct tpv_option options[] = {
    { "level", "LEVEL", "quick, standard (the default), deep or passive",
      WORD(level, tpv_level_word) },
    { "checks", "A,B", "run only these checks, whatever the level", VALUE(checks, chosen),
      tpv_check_word },
    { "skip", "A,B", "leave these checks out", VALUE(checks, skipped), tpv_check_word },
    { "backend", "NAME", "cuda (the default), or host to rehearse on CPUs",
      WORD(backend, tpv_backend_word) },
    { "ranks", "N", "ranks to start outside Slurm (one for each GPU)",
      COUNT(ranks, 1, TPV_MAX_LOCAL_RANKS) },
    { "tp", "N", "the job's tensor-parallel size", COUNT(tp, 1, TPV_MAX_RANKS) },
    { "pp", "N", "the job's pipeline-parallel size", COUNT(pp, 1, TPV_MAX_RANKS) },
    { "timeout", "TIME", "limit for the whole run, diagnosis included",
      SETTING(duration, timeout) },
    { "duration", "TIME", "length of the burn-in at level deep (10m)",
      SETTING(duration, duration) },
    { "pairs", "WHICH", "pairs of nodes to time: sample, or all (as at deep)",
      WORD(pairs, pairings) },
    { "seed", "N", "repeat the data of an earlier run", SETTINGS(seed) },
    { "nccl-library", "FILE", "the NCCL to test: auto (the job's), system or a path",
      SETTING(text, nccl_library) },
    { "launcher", "WORDS", "run the checks in the container that WORDS start",
      SETTING(command, launcher) },
    { "nvml-library", "FILE", "the NVML to ask (the loader's)", SETTING(text, nvml_library) },
    { "interface", "NAME", "network interface for our own connections", SETTING(text, interface) },
    { "format", "FORMAT", "text, json, junit, prometheus, nodes, csv or html",
      WORD(format, formats) },
    { "verbose", NULL, "show details, bandwidth by size and the GPU matrix",
      SETTING(switch, verbose) },
    { "report", "FILE", "also write the JSON report there", SETTING(text, report) },
    { "baseline", "FILE", "warn of rates that dropped since that report", SETTING(text, baseline) },
    { "on-fail", "ACTION", "stop (the default), continue or requeue", WORD(on_fail, fail_actions) },
    { "on-untested", "ACTION", "stop or continue", WORD(on_untested, untested_actions) },
    { "max-requeues", "N", "how often one job may be requeued (3)", COUNT(max_requeues, 0, 100) },
    { "after", "LEVEL", "test after the program fails: quick, passive or off",
      WORD(after, aftermaths) },
    { "spares", "K", "for sbatch and salloc: K of the nodes are spare", COUNT(spares, 0, 256) },
    { "record", "WHICH", "verdicts for the job's comment: all, faults or off",
      WORD(record, records) },
    { "config", "FILE", "read this in place of the site's tp-validate.conf", VALUE(text, file) },
    { "inject", "DRILL", "plant a fault, such as corrupt,rank=1", SETTINGS(drills),
      tpv_drill_word },
    { "prolog", NULL, "act for a node: drain it if it is faulty", SETTING(switch, prolog) },
    { "drain", "on|off", "off makes a prolog only log (on)", SETTING(switch, drain), switches },
    { "max-drained", "N", "drain at most this many nodes in an hour (8)",
      COUNT(max_drained, 0, 1000000) },
    { "history", "FOLDER", "where root's runs keep each node's record, or off",
      SETTING(text, history) },
    { "metrics", "FILE", "where root's runs keep Prometheus metrics", SETTING(text, metrics) },
    { "expect-gpus", "N", "GPUs that a node must have", COUNT(expect_gpus, 0, 128) },
    { "expect-nvlinks", "N", "active NVLinks that each GPU must have",
      COUNT(expect_nvlinks, 0, 128) },
    { "expect-ports", "DEV:GBPS", "InfiniBand ports that must be up, with their rates",
      SETTING(ports, expect_ports) },
    { "expect-busbw", "GBPS", "least GB/s of a large all-reduce across nodes",
      SETTING(bandwidth, expect_busbw) },
    { "threshold", "NAME:VALUE", "change thresholds", SETTING(thresholds, thresholds),
      tpv_threshold_word },
    { "waive", "ID,...", "turn these findings into notes", SETTING(waivers, waivers), tpv_id_word },
    { "sysroot", "DIR", "read /sys, /proc and /dev below this folder", SETTING(text, sysroot) },
};

_Static_assert(TPV_COUNT(options) <= TPV_MAX_OPTIONS, "raise TPV_MAX_OPTIONS");

const struct tpv_option *tpv_option(size_t index)
{
    return index < TPV_COUNT(options) ? &options[index] : NULL;
}

const char *tpv_option_name(size_t index)
{
    return index < TPV_COUNT(options) ? options[index].name : NULL;
}
