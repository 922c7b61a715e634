#!/bin/sh
# Prints TEMPLATE, with each command's --help in place of @COMMANDS@, as scdoc.
# Usage: commands.sh TEMPLATE BINARY
set -eu

describe() {
    sed 's/[\\*_]/\\&/g; s/…/.../g' | awk '
        function end_block() { if (literal) print "```"; literal = 0 }
        NR == 1 { next }
        NR == 2 { sub(/^ +/, ""); print "## " $2 "\n\n*" $0 "*"; next }
        /Options:$/ { end_block(); options = 1; next }
        options && (/^$/ || /--help|--config=/) { next }
        options && match($0, /^  -[^ ]*( -[^ ]*)?/) {
            text = substr($0, RLENGTH + 1)
            sub(/^ +/, "", text)
            print "*" substr($0, 3, RLENGTH - 2) "*\n\t" text "\n"
            next
        }
        /^ / { if (!literal) print "```"; literal = 1; sub(/^  /, ""); print; next }
        { end_block(); print (/^[-.#|:[]/ ? "\\" : "") $0 }
    '
}

sed '/^@COMMANDS@$/,$d' "$1"
overview=$("$2" --help)
for command in $(echo "$overview" | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\) .*/\1/p'); do
    help=$("$2" "$command" --help)
    printf '%s\n' "$help" | describe
    echo
done
sed '1,/^@COMMANDS@$/d' "$1"
