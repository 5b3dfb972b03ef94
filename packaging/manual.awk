# Prints the manual page. Run it after read_help.awk.

# Hyphens and quotes must stay ASCII, so that examples can be copied.
function escape(text,    result, i, character) {
    for (i = 1; i <= length(text); i++) {
        character = substr(text, i, 1)
        result = result (character in escapes ? escapes[character] : character)
    }
    return (text ~ /^\./ ? "\\&" : "") result
}

function prose(text) {
    text = escape(text)
    while (sub(/`/, "\\fB", text))
        sub(/`/, "\\fR", text)
    return text
}

function verbatim(text) {
    return ".EX\n" text ".EE\n"
}

function option_entry(line,    option) {
    parse_option(line, option)
    return ".TP\n\\fB" escape((option["short"] ? option["short"] ", " : "") option["long"]) "\\fI" \
        escape(option["optional"] (option["value"] ? " " option["value"] : "")) "\\fR\n" \
        prose(option["text"]) "\n"
}

# Prints the rows from `first` to the next empty one, and returns the number of that.
function print_paragraph(name, first,    i, line, heading, body, is_table) {
    i = first
    if (row[name, i] ~ /:$/ && row[name, i + 1] ~ /^ /)
        heading = row[name, i++]
    is_table = row[name, i] ~ /^(Usage:| )/ && !is_option(row[name, i])
    for (; (line = row[name, i]) != ""; i++)
        body = body (is_table ? escape(line) "\n" : is_option(line) ? option_entry(line) : prose(line) "\n")
    if (heading || first > 1)
        print ".PP"
    if (heading)
        print "\\fI" prose(heading) "\\fR"
    if (heading && body in first_shown) {
        print "as for \\fBhotwick " first_shown[body] "\\fR."
    } else {
        first_shown[body] = name
        printf "%s", is_table ? verbatim(body) : body
    }
    return i
}

BEGIN {
    escapes["\\"] = "\\e"
    escapes["-"] = "\\-"
    escapes["'"] = "\\(aq"
    escapes["~"] = "\\(ti"

    print ".TH HOTWICK 1 \"\" \"" version "\"\n.nh\n.ad l"
    print ".SH NAME\nhotwick \\- profile native Linux programs"
    print ".SH SYNOPSIS\n.B hotwick\n.I COMMAND\n.RI [ OPTION ...]\n.br\n.B hotwick \\-\\-version"
    print ".SH DESCRIPTION\n" prose(row["", 1])
    for (c = 1; c <= commands; c++)
        print ".TP 10\n.B " command[c] "\n" prose(purpose[command[c]])
    for (c = 1; c <= commands; c++) {
        if (rows[command[c]])
            print ".SH HOTWICK " toupper(command[c])
        for (r = 1; r <= rows[command[c]]; r++)
            r = print_paragraph(command[c], r)
    }
    print ".SH SEE ALSO\nThe full manual starts at\n.I share/doc/hotwick/README.md"
    print "under the prefix that Hotwick is installed in, such as\n.IR /usr ."
}
