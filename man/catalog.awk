# awk -v format=man|markdown -f catalog.awk findings.def thresholds.def PAGE
#
# Fills the page's @FINDINGS@ and @THRESHOLDS@ lines from the tables that the code uses.
function roff(text) {
    gsub(/-/, "\\-", text)
    return text
}

function add_finding(entry,    part, column, drains) {
    split(entry, part, "\"")
    split(tolower(part[3]), column, /, */)
    drains = column[3] == "never" ? "no" : column[3] == "always" ? "yes" : column[3]
    sub(/_/, " ", drains)
    if (format == "man")
        findings = findings ".TP\n.B " roff(part[2]) "\n\\&" roff(part[4]) "\nVerdict: " column[2] \
            ". Drains: " drains ".\n.br\n\\&" roff(part[6]) "\n"
    else
        findings = findings "| `" part[2] "` | `" column[2] "` | " drains " | " part[4] " | " part[6] " |\n"
}

function add_threshold(entry,    part, unit) {
    split(entry, part, "\"")
    gsub(/[, ]/, "", part[3])
    unit = part[2] ~ /percent$/ ? "%" : part[2] ~ /mib$/ ? " MiB" : part[2] ~ /seconds$/ ? " s" : ""
    if (format == "man")
        thresholds = thresholds ".TP\n.B " roff(part[2]) "\n" part[3] unit " " part[4] "\n"
    else
        thresholds = thresholds "| `" part[2] "` | " part[3] unit " " part[4] " |\n"
}

FILENAME ~ /\.def$/ {
    if (sub(/^\/\* == /, "") && sub(/ \*\/$/, ""))
        findings = findings (format == "man" ? ".SS " $0 "\n" : (findings ? "\n" : "") "## " $0 \
            "\n\n| Id | Verdict | Drains | Meaning | Remedy |\n|---|---|---|---|---|\n")
    if (/^(FINDING|THRESHOLD)\(/ || entry != "")
        entry = entry $0
    if (entry !~ /"\)$/)
        next
    gsub(/" +"/, "", entry)
    if (entry ~ /^FINDING/)
        add_finding(entry)
    else
        add_threshold(entry)
    entry = ""
    next
}
/^@FINDINGS@$/ { printf "%s", findings; next }
/^@THRESHOLDS@$/ { printf "%s", thresholds; next }
{ print }
