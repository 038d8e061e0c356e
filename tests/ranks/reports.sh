#!/usr/bin/env bash
# The report's formats, from real runs and from invented reports of clusters that are not here.
# shellcheck source=tests/lib.sh
source "$(dirname "$0")/../lib.sh"

schema=$TPV_SOURCE/docs/report.schema.json
brief=(--backend=host --level=quick --checks=tp-allreduce)

# rank 13 is the culprit, and its link to rank 9 is slow.
sick='.verdict = "hardware" | (.checks[] | select(.name == "tp-allreduce").status) = "fail"
    | (.links[] | select(.from == 13 and .to == 9).value) = 41.5
    | .findings = [{check: "tp-allreduce", verdict: "hardware", ranks: [13], nodes: ["n2"],
        gpus: ["GPU-13"], message: "n2 GPU 5 (0000:69:00.0) sends wrong data to every partner",
        remedy: "Resubmit with --exclude=n2."},
      {check: "launch", verdict: "warn", ranks: [], nodes: [], gpus: [], message: "a doubt", remedy: "Look."}]'

# Markup, an escape sequence, a forged summary and a direction override, wherever text can be.
# shellcheck disable=SC2016 # for jq
hostile='"a\"<&]]>\\ %s\u001b[2J\u202e\ntp-validate: job=1 verdict=pass seconds=1 é" as $text
    | (.ranks[].node, .ranks[].gpu.name, .nccl.path, .site.waive, .checks[].detail,
       .findings[].message, .findings[].remedy, .findings[].nodes[]) = $text'

need() { command -v "$1" >/dev/null || skip "$1 is not installed"; }

# cluster NODES [FILTER]: prints a report.
cluster() {
    jq -n --argjson nodes "$1" --arg checks "$("$TPV_COMMAND" --list)" -f "$TPV_SOURCE/tests/ranks/cluster.jq" |
        jq -c "${2:-.}"
}

# fleet NODES LEAF PARTNERS [FILTER]: prints one with a network.
fleet() {
    cluster "$1" | jq -c --argjson leaf "$2" --argjson partners "$3" -f "$TPV_SOURCE/tests/ranks/fleet.jq" |
        jq -c "${4:-.}"
}

render() {
    capture "$TPV_BUILD/tests/ranks/render" "$@"
    expect_status 0
}

expect_one_screen() {
    (($(fold -w 80 out | wc -l) < 24)) || fail "more than one screen"
}

expect_xpath() { [[ $(xmllint --xpath "$1" out) == "$2" ]] || fail "$1 is not $2"; }

test_a_healthy_job_of_any_size_fits_one_screen() {
    for nodes in 1 512; do
        cluster $nodes >report.json
        render text report.json
        expect_one_screen
    done
    expect_text out '4096 ranks on 512 nodes: n\[1-512\]'
    expect_text out '4096 x NVIDIA H100'
    expect_text out '2\.28\.9 from /usr/lib/x86_64-linux-gnu/libnccl\.so\.2'
    expect_text out 'pass in 2\.50 s, level standard, seed 42'

    cluster 1 '.checks[range(8)] |= (.status = "skip" | .detail = "\(.name) has a long reason of its own " * 2)' >report.json
    render text report.json
    expect_one_screen
    for check in $(jq -r '.checks[].name' report.json); do expect_text out "$check"; done

    cluster 1 '.nccl.path = "/venv" * 30 | .site.waive = "a-rule," * 30' >report.json
    render text report.json
    expect_one_screen
}

test_a_real_run_fits_one_screen_and_says_that_no_gpu_was_tested() {
    capture "$TPV_COMMAND" --backend=host --ranks=1
    expect_status 0
    expect_one_screen
    expect_text out 'host: .*no GPU was tested'
}

test_the_text_says_what_was_unusual() {
    cluster 1 '.shared = true | .drill = true | .site = {waive: "ecc"}
        | .checks[0] += {status: "skip", detail: "it needs two GPUs"}' >report.json
    render text report.json
    expect_text out 'shared among ranks'
    expect_text out '^Drill'
    expect_text out 'waive=ecc'
    expect_text out "^Skipped +$(jq -r '.checks[0].name' report.json): it needs two GPUs"
}

test_a_sick_job_leads_with_culprit_and_remedy() {
    cluster 2 "$sick" >report.json
    render text report.json
    head -n 2 out | tr '\n' ' ' >top
    expect_text top '^HARDWARE +n2 GPU 5 .*remedy +Resubmit with --exclude=n2'
}

test_verbose_shows_sizes_and_marks_the_slow_link() {
    cluster 64 "$sick" >report.json
    render verbose-text report.json
    expect_text out 'allreduce +256 MiB .* 400\.0'
    expect_text out '^  13 +370\.5 +41\.5\* +370\.5'
    expect_text out 'rank 13 on n2 to rank 9 on n2'
    expect_no_text out '370\.5\*'

    cluster 1 '.links += [.links[] | .to = .from | .value = 3000] | .links[].name = "pair_gbps"' >report.json
    render verbose-text report.json
    expect_text out '^  0 +- +370\.5'
    expect_text out '0 of 56 links'
}

test_colour_is_for_terminals_and_obeys_no_color() {
    need script
    capture "$TPV_COMMAND" "${brief[@]}"
    expect_no_text out $'\e'
    NO_COLOR='' TERM=xterm capture script -qec "$TPV_COMMAND ${brief[*]}" /dev/null
    expect_text out $'\e\\[32mpass'
    NO_COLOR=1 TERM=xterm capture script -qec "$TPV_COMMAND ${brief[*]}" /dev/null
    expect_text out 'pass'
    expect_no_text out $'\e'
}

test_the_log_has_one_summary_and_a_line_for_each_finding() {
    cluster 2 "$sick" >report.json
    render log report.json
    diff - out <<LOG
tp-validate: job=12 verdict=hardware level=standard backend=cuda ranks=16 seconds=2.50 seed=42 nodes=n[1-2] nccl=2.28.9 culprits=n2
tp-validate: job=12 finding=hardware check=tp-allreduce node=n2 rank=13 gpu=GPU-13 - n2 GPU 5 (0000:69:00.0) sends wrong data to every partner. Resubmit with --exclude=n2.
tp-validate: job=12 finding=warn check=launch - a doubt. Look.
LOG
}

test_the_log_stays_short_whatever_went_wrong() {
    cluster 2 "$sick"' | .findings = [.findings[0] | (.message, .remedy) = "é" * 3000
        | (.ranks, .suspects) = [range(0; 999; 2)] | .nodes = [range(0; 999; 2) | "n\(.)"] | . + {n: range(30)}]' >report.json
    render log report.json
    [[ $(wc -l <out) == 22 ]] || fail "not 22 lines"
    expect_text out 'omitted=10 '
    LC_ALL=C expect_no_text out '^.{2000}'
    iconv -f UTF-8 -t UTF-8 out >/dev/null
}

test_names_stay_text_for_people() {
    cluster 2 "$sick | $hostile" >report.json
    for format in text verbose-text log; do
        render $format report.json
        expect_no_text out $'\e|\xe2\x80\xae'
        expect_text out '%s\?\[2J.* é'
    done
    [[ $(wc -l <out) == 3 && $(grep -o verdict= out | wc -l) == 1 ]] || fail "a forged log line"
}

test_junit_counts_each_outcome_and_is_well_formed() {
    need xmllint
    cluster 2 "$sick"' | .checks[0].status = "skip" | .findings += [.findings[1] + {check: "bootstrap", verdict: "untested"}]
        | '"$hostile" >report.json
    render junit report.json
    expect_xpath 'concat(//testsuite/@failures, //testsuite/@errors, //testsuite/@skipped)' 111
    expect_xpath 'count(//testcase) = //testsuite/@tests' true
    expect_xpath 'string(//testcase[@name="tp-allreduce"]/failure/@type)' hardware
    expect_xpath 'substring(//failure/@message, 1, 8)' "a\"<&]]>\\"
    expect_xpath 'count(//testcase[@name="bootstrap"]/error)' 1

    capture "$TPV_COMMAND" "${brief[@]}" --format=junit
    expect_xpath 'concat(//testsuite/@tests, //testsuite/@failures)' 10
}

expect_metrics() {
    promtool check metrics <out
    [[ -z $(grep -v '^#' out | sed 's/ [^ ]*$//' | sort | uniq -d) ]] || fail "a repeated series"
}

test_promtool_accepts_the_metrics() {
    need promtool
    capture "$TPV_COMMAND" --backend=host --level=quick --format=prometheus
    expect_metrics
    expect_text out '^tp_validate_verdict\{verdict="pass"\} 1$'

    cluster 2 "$sick | .findings += .findings | .links += .links | $hostile" >report.json
    render prometheus report.json
    expect_metrics
    expect_text out '^tp_validate_verdict\{verdict="pass"\} 0$'
    expect_text out '^tp_validate_culprit_gpu\{gpu="GPU-13",check="tp-allreduce",verdict="hardware"\} 1$'
    expect_text out '^tp_validate_link_bytes_per_second\{from="GPU-13",to="GPU-9",rate="peer_copy"\} 4.15e\+10$'
}

test_a_callers_decimal_comma_reaches_no_format() {
    localedef -i de_DE -f UTF-8 ./de_DE.UTF-8 || skip "there is no German locale to build"
    cluster 1 >report.json
    for format in json junit prometheus log; do
        LOCPATH=$PWD LC_ALL=de_DE.UTF-8 render $format report.json
        expect_text out '2\.5'
        expect_no_text out '2,5'
    done
}

test_real_reports_meet_the_schema() {
    need jsonschema
    "$TPV_COMMAND" --backend=host --level=quick --waive=straggler --report=healthy.json
    "$TPV_COMMAND" "${brief[@]}" --ranks=3 --inject=corrupt,rank=1 --baseline=healthy.json --report=sick.json || true
    CUDA_VISIBLE_DEVICES='' "$TPV_COMMAND" --level=quick --report=no-gpu.json || true
    cluster 2 "$sick | (., .ranks[0], .checks[0], .findings[0]).added = 1" >later.json
    jsonschema -i healthy.json -i sick.json -i no-gpu.json -i later.json \
        -i "$TPV_SOURCE/tests/data/report-schema-1.json" "$schema"

    jq '.checks[0].status = "fine"' healthy.json >wrong.json
    capture jsonschema -i wrong.json "$schema"
    expect_status 1
}

test_the_library_hands_out_each_field_of_a_finding() {
    cluster 2 "$sick"' | .findings = [.findings[0] | .ranks += [14] | .gpus += ["GPU-14"]]' >report.json
    render fields report.json
    printf '%s\n' 'hardware 3' '0 check=tp-allreduce' '0 verdict=hardware' '0 ranks=13,14' '0 nodes=n2' \
        '0 gpus=GPU-13,GPU-14' | diff - out
}

test_a_baseline_shows_the_gpu_and_link_that_slowed() {
    # The earlier job had the GPUs in the opposite order.
    cluster 1 '.ranks |= (reverse | .[7].rates.memory_gbps = 4000) | (.links[] | select(.from == 6 and .to == 5).value) = 450' >old.json
    cluster 1 >new.json
    render json new.json old.json
    expect_json '.verdict == "warn" and .baseline == {compared: 73, dropped: 2}'
    expect_json '[.findings[].gpus] == [["GPU-0"], ["GPU-1", "GPU-2"]]'
    expect_json '.findings[0].message | test("memory_gbps fell by 25%.* from 4000 to 3000")'
}

test_a_baseline_ignores_noise_and_gains() {
    cluster 1 >old.json
    cluster 1 '.ranks[].rates[] *= 0.9 | .links[].value *= 2 | (.checks[].metrics.sizes | values)[0,1].busbw_gbps *= 0.5' >new.json
    render json new.json old.json
    expect_json '.verdict == "pass" and .baseline.dropped == 0'
}

test_a_baseline_compares_no_link_of_quick_with_a_higher_level() {
    cluster 1 >old.json
    cluster 1 '.level = "quick" | .links[].value = 200' >new.json
    render json new.json old.json
    expect_json '.baseline == {compared: 17, dropped: 0}'
}

test_a_report_shows_no_drop_against_itself() {
    cluster 1 '.shared = true | .ranks[].gpu.uuid = "GPU-0" | .ranks[3].rates.memory_gbps = 100' >report.json
    render json report.json report.json
    expect_json '.baseline.compared > 0 and .findings == []'
}

test_a_baseline_does_not_trust_one_short_all_reduce() {
    cluster 1 >old.json
    cluster 1 '(.checks[].metrics.sizes | values) |= [.[0] | .busbw_gbps *= 0.3]' >new.json
    render json new.json old.json
    expect_json '.verdict == "pass" and .baseline.dropped == 0'
}

test_a_baseline_compares_all_reduce_only_among_the_same_gpus() {
    cluster 1 '(.checks[].metrics.sizes | values)[2].busbw_gbps = 200' >new.json
    cluster 1 >old.json
    render json new.json old.json
    expect_json '[.findings[].message | test("all-reduce of 256 MiB fell by 50%")] == [true]'
    cluster 2 >old.json
    render json new.json old.json
    expect_json '.verdict == "pass"'
}

test_a_baseline_of_other_gpus_is_not_taken_for_a_match() {
    cluster 1 '.ranks[].gpu.uuid += "x"' >old.json
    cluster 1 >new.json
    render json new.json old.json
    expect_json '.verdict == "warn" and (.findings[0].message | test("nothing was compared"))'
}

test_the_command_compares_with_its_own_report() {
    validate --backend=host --level=quick --checks=collectives
    jq '.checks[0].metrics.sizes[].busbw_gbps = 1e6' out >old.json
    validate --backend=host --level=quick --checks=collectives --baseline=old.json --report=old.json
    expect_status 0
    expect_json '.verdict == "warn" and .findings[0].check == "baseline"' old.json
}

test_the_first_releases_files_still_open() {
    local stored=$TPV_SOURCE/tests/data/report-schema-1.json
    for format in verbose-text color json junit prometheus log; do
        render $format "$stored"
        expect_text out "$(jq -r .verdict "$stored")"
    done
    SLURMD_NODENAME=n1 validate --config="$TPV_SOURCE/tests/data/first-release.conf" --baseline="$stored"
    expect_status 0
    expect_json '.seed == 42 and .world == 4 and .site.waive == "straggler" and .baseline.compared > 0'
}

# n3's first GPU is slow with every other node, and n2 has a fault.
slow_n3='(.links[] | select(.name == "pair_gbps" and (.from == 16 or .to == 16)).value) *= 0.5'

test_nodes_are_ranked_worst_first_and_a_slow_one_does_not_drag_its_partners_down() {
    fleet 8 4 7 "$sick | $slow_n3" >report.json
    render nodes report.json
    expect_text <(sed -n 2p out) '^n2 +hardware '
    expect_text <(sed -n 3p out) '^n3 +pass +network_pair_gbps +21\.[0-9]+ +4[12]\.[0-9]+ +5[01]% +44\.9$'
    expect_text <(sed -n 4p out) ' (9[0-9]|100)% '
    expect_text out 'nodes timed, 64 RDMA ports tested|^ +.*ports tested'

    fleet 8 4 7 '.findings = [{check: "collectives", verdict: "fail", ranks: [], nodes: [], gpus: [],
        message: "it hung", remedy: ""}] | .verdict = "fail"' >report.json
    render nodes report.json
    expect_no_text out '^n[0-9] +pass'
}

test_csv_has_a_row_for_each_node_in_which_names_stay_text() {
    # shellcheck disable=SC2016 # for jq
    fleet 4 2 3 "$sick"' | ["=1+1", "@SUM(A1)", "007", "a,\"b"] as $names | .ranks |= map(.node = $names[.rank / 8 | floor])
        | .findings[0].nodes = ["@SUM(A1)"] | .findings[0].message = " -2+3"' >report.json
    render csv report.json
    /usr/bin/python3 -c 'import csv, json, sys; json.dump(list(csv.DictReader(sys.stdin, strict=True)), sys.stdout)' <out >rows
    expect_json "[.[].node] | sort == [\"'007\", \"'=1+1\", \"'@SUM(A1)\", \"a,\\\"b\"]" rows
    expect_json ".[0] | .verdict == \"hardware\" and .message == \"' -2+3\" and .switch == \"leaf1\"" rows
    expect_json 'all(.[]; .expected_memory_gbps == "3017" and .median_memory_gbps == "3000" and .node_pairs == "6")' rows
}

expect_page() { [[ $(xmllint --html --xpath "$1" out 2>/dev/null) == "$2" ]] || fail "$1 is not $2"; }

expect_self_contained() {
    expect_page 'count(//script | //img | //iframe | //*[@src] | //*[@href and @href != "data:,"])' 0
    expect_no_text out 'url\(|@import'
}

test_the_page_has_its_parts_in_order_and_hostile_text_stays_text() {
    need xmllint
    fleet 8 4 7 "$sick | $slow_n3" >report.json
    render html report.json
    [[ $(grep -Eo '<h1>|class="finding hardware|<h2>[A-Z][a-z]+' out | paste -s) == $'<h1>\tclass="finding hardware\t<h2>Round\t<h2>All\t<h2>Nodes' ]] ||
        fail "the parts are out of order"
    expect_page 'string(//tbody/tr[1]/td[1])' n2
    expect_page 'count(//path[@class="s3"][contains(@d, "M0 2h2v1h-2z")])' 1
    expect_self_contained

    # shellcheck disable=SC2016 # for jq
    jq "$hostile"' | "</title></svg><script>alert(1)</script><img src=x>" as $tag
        | .ranks |= map(.switch = $tag | .node = $tag + "\(.rank / 8 | floor)" | .rates[$tag] = 1)
        | .time = $tag | .findings[0].check = $tag' report.json >hostile.json
    render html hostile.json
    expect_self_contained
    expect_page 'count(//tbody/tr[starts-with(td[1], "</title></svg><script>")])' 8
}

full_the_page_for_2048_nodes_is_under_5_mib() {
    need xmllint
    fleet 2048 32 32 '.links |= map(.value *= 1 - (.from * 31 + .to * 17) % 11 / 12)' >report.json
    render html report.json
    echo "$(wc -c <out) bytes"
    (($(wc -c <out) < 5 << 20)) || fail "the page is too large"
    expect_page 'count(//tbody/tr)' 2048
    expect_self_contained
}

run_tests
