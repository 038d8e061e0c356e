# shellcheck shell=bash
# Checks of the manual's Markdown pages.

anchors_of() { sed -n 's/^#\{1,\} //p' "$1" | tr 'A-Z ' 'a-z-' | tr -cd 'a-z0-9_\n-'; }

# expect_links_work FOLDER: each link of its pages leads to a file, and to a heading where it names one.
expect_links_work() {
    local page link file count=0
    for page in "$1"/*.md "$1"/docs/*.md; do
        for link in $(grep -Po '\]\(\K[^)]*' "$page" || true); do
            file=${page%/*}/${link%#*}
            [[ $link != \#* ]] || file=$page
            [[ -e $file ]] || fail "$page: $link leads nowhere"
            [[ $link != *\#* ]] || grep -qxF -- "${link#*#}" <(anchors_of "$file") || fail "$page: $link has no heading"
            count=$((count + 1))
        done
    done
    ((count > 0)) || fail "$1 has no links"
}
