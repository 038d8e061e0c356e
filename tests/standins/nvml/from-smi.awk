# Turns the output of nvidia-smi -q into a scenario, as does that of nvlink -s in front of it.
# Where a capture has several, -v section=idle or load chooses one.
function say(key, value) { print card, key, value }
function number(text) { return text == "N/A" ? "!3" : text + 0 }
function flag(text) { return text == "N/A" ? "!3" : text == "Yes" }

BEGIN {
    card = -1
    split("field.91 field.230 sram channel-repair unrepairable fabric", absent)
    for (i in absent) print "*", absent[i], "!3"
    bits["Idle"] = 1; bits["Applications Clocks Setting"] = 2; bits["SW Power Cap"] = 4
    bits["HW Slowdown"] = 8; bits["SW Thermal Slowdown"] = 32; bits["HW Thermal Slowdown"] = 64
    bits["HW Power Brake Slowdown"] = 128
}
/^\t Link [0-9]+: .* GB/ { print "* field.91", $2 + 1; print "* field.164", $3 * 1000 }
/^# [a-z]+ :: / { ignoring = $2 != section || $4 != "query" }
ignoring { next }
/^GPU [0-9A-F]+:/ { card++; reasons = 0; pids = ""; say("pci", $2); next }
card < 0 || !NF { next }

{
    depth = (match($0, /[^ ]/) - 1) / 4
    name = value = substr($0, RSTART)
    sub(/ *:.*/, "", name)
    sub(/^[^:]*: */, "", value)
    above[depth] = name
    path = above[1]
    for (i = 2; i <= depth; i++) path = path "/" above[i]
}
path == "Product Name" { gsub(/ /, "_", value); say("name", value) }
path == "GPU UUID" { say("uuid", value) }
path == "Minor Number" { say("minor", value) }
path == "MIG Mode/Current" { say("mig", value == "Enabled" ? 5 : 0) }
path == "GPU Recovery Action" { say("field.230", value != "None") }
path ~ /PCIe Generation\/Max$/ { say("max-generation", number(value)) }
path ~ /PCIe Generation\/Current$/ { say("generation", number(value)) }
path ~ /Link Width\/Max$/ { say("max-width", number(value)) }
path ~ /Link Width\/Current$/ { say("width", number(value)) }
path == "PCI/Replays Since Reset" { say("replays", number(value)) }
above[1] == "Clocks Event Reasons" && value == "Active" { say("reasons", reasons += bits[name]) }
path ~ /^ECC Errors\/Volatile\/.*Uncorrectable/ { say("ecc", uncorrected[card] += value) }
name == "SRAM Threshold Exceeded" { say("sram", flag(value)) }
name == "Channel Repair Pending" { say("channel-repair", flag(value)) }
name == "TPC Repair Pending" { say("tpc-repair", flag(value)) }
name == "Unrepairable Memory" { say("unrepairable", flag(value)) }
path == "Retired Pages/Single Bit ECC" { say("field.29", number(value)) }
path == "Retired Pages/Double Bit ECC" { say("field.30", number(value)) }
path == "Retired Pages/Pending Page Blacklist" { say("field.31", flag(value)) }
path == "Remapped Rows" && value == "N/A" { say("rows", "!3") }
path == "Remapped Rows/Uncorrectable Error" { say("rows", number(value)) }
path == "Remapped Rows/Pending" { say("remap-pending", flag(value)) }
path == "Remapped Rows/Remapping Failure Occurred" { say("remap-failure", flag(value)) }
path == "Fabric/State" { say("fabric", value == "N/A" ? 0 : value == "Completed" ? 3 : 1) }
path == "Fabric/Status" { say("fabric-status", value == "Success" ? 0 : 999) }
name == "Process ID" { say("processes", pids = pids (pids ? "," : "") value) }
