# awk -f rules.awk rules.def PAGE: fills the page's @RULES@ and @THRESHOLDS@ lines from the table
# that the code uses.
FNR == NR {
    if (/^TPV_/ || entry != "")
        entry = entry $0
    if (entry !~ /\)$/)
        next
    split(entry, part, "\"")
    gsub(/-/, "\\-", part[2])
    gsub(/[, ]/, "", part[3])
    unit = part[2] ~ /percent$/ ? "%" : part[2] ~ /mib$/ ? " MiB" : part[2] ~ /seconds$/ ? " s" : ""
    if (entry ~ /^TPV_RULE/)
        rules = rules ".TP\n.B " part[2] "\n" part[4] "\n"
    else
        thresholds = thresholds ".TP\n.B " part[2] "\n" part[3] unit " " part[4] "\n"
    entry = ""
    next
}
/^@RULES@$/ { printf "%s", rules; next }
/^@THRESHOLDS@$/ { printf "%s", thresholds; next }
{ print }
