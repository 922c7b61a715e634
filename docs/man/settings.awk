# Prints docs/configuration.md as cachetail.conf(5), in scdoc. A table's row becomes a tagged
# paragraph, since a terminal is too narrow for the table.

function escape(text) {
    gsub(/[\\*_]/, "\\\\&", text)
    return text
}

# Code and strong text become bold, and a link its text, with the page that it leads to.
function inline(text,    parts, count, i, out, link) {
    while (match(text, /\[[^][]*\]\([^()]*\)/)) {
        link = substr(text, RSTART + 1, RLENGTH - 1)
        sub(/\]\(#.*/, "", link)
        sub(/#[^#]*\)$/, ")", link)
        sub(/\]\(/, " (", link)
        text = substr(text, 1, RSTART - 1) link substr(text, RSTART + RLENGTH)
    }
    count = split(text, parts, "`")
    for (i = 1; i <= count; i++) {
        if (i % 2)
            gsub(/\*\*/, "", parts[i])
        out = out (i % 2 ? escape(parts[i]) : "*" escape(parts[i]) "*")
    }
    gsub(/\001/, "|", out)
    return (out ~ /^[-.#|:[]/ ? "\\" : "") out
}

function cells(line, into) {
    gsub(/\\\|/, "\001", line)
    sub(/^\| */, "", line)
    sub(/ *\|$/, "", line)
    return split(line, into, / *\| */)
}

function row(line,    cell, count, i) {
    count = cells(line, cell)
    print inline(cell[1] (heading[2] == "Default" && cell[2] != "" ? " (" cell[2] ")" : ""))
    for (i = heading[2] == "Default" ? 3 : 2; i <= count; i++)
        print "\t" (count > 2 && heading[2] != "Default" ? inline(heading[i]) ": " : "") \
            inline(cell[i]) (i < count ? "." : "")
    print ""
}

NR == 1 {
    print "cachetail.conf(5)\n\n# NAME\n\ncachetail.conf - the configuration of cachetail\n"
    print "# DESCRIPTION"
    next
}
/^```/ { literal = !literal; print "```"; next }
literal { gsub(/\\/, "&&"); print; next }
/^\|---/ { next }
/^\|/ { if (in_table++) row($0); else cells($0, heading); next }
{ in_table = 0 }
/^## / { print "# " toupper(substr($0, 4)); next }
/^###/ { sub(/^#+/, "##"); print; next }
/^- / { print "- " inline(substr($0, 3)); next }
/^  / { sub(/^ +/, ""); print "  " inline($0); next }
{ print inline($0) }
END { print "\n# SEE ALSO\n\n*cachetail*(1)" }
