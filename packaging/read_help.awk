# Runs the command in $HOTWICK and reads its help, for the script that is given after this one.
#
#   version                                as --version prints it
#   commands, command[N], purpose[NAME]    the subcommands
#   rows[NAME], row[NAME, N]               each one's help, where NAME "" is the main help.
#                                          An option's lines are joined into one row

function read_help(name,    shell, line, n) {
    shell = "\"$HOTWICK\" help " name
    while ((shell | getline line) > 0) {
        if (line ~ /^   / && is_option(row[name, n]))
            row[name, n] = row[name, n] " " trim(line)
        else
            row[name, ++n] = line
    }
    if (close(shell) || !n) {
        print "read_help.awk: 'hotwick help " name "' failed" > "/dev/stderr"
        exit 1
    }
    rows[name] = n
}

# Puts the first words of the rows under a heading into `words`, and the rest into `texts`.
function read_table(name, heading, words, texts,    i, n, parts) {
    for (i = 1; i <= rows[name] && row[name, i] != heading; i++)
        continue
    while (row[name, ++i] != "") {
        split(row[name, i], parts, " ")
        words[++n] = parts[1]
        texts[parts[1]] = trim(substr(trim(row[name, i]), length(parts[1]) + 1))
    }
    return n
}

function trim(text) {
    sub(/^ +/, "", text)
    return text
}

function is_option(line) {
    return line ~ /^  (-[A-Za-z], )?--[a-z]/
}

# Removes the pattern from the start of option["text"], and returns what it matched.
function take(pattern, option,    taken) {
    if (!match(option["text"], pattern))
        return ""
    taken = substr(option["text"], 1, RLENGTH)
    option["text"] = substr(option["text"], RLENGTH + 1)
    return taken
}

# Splits "  -o, --output FILE   text" into short, long, value and text, and "[=BYTES]" into optional.
function parse_option(line, option) {
    option["text"] = trim(line)
    option["short"] = substr(take("^-[A-Za-z], ", option), 1, 2)
    option["long"] = take("^--[a-z0-9-]+", option)
    option["optional"] = take("^\\[=[^ ]+", option)
    option["value"] = trim(take("^ ([A-Z][^ ]*|[a-z]+[|][^ ]+)", option))
    option["text"] = trim(option["text"])
    return option["long"] != ""
}

# The words that an option takes, from "self|total" or from a text like "auto (default), perf or
# signal; see ...". Empty if it takes others.
function choices(option,    text, words, count, n, list, unused) {
    if (option["value"] ~ /^[a-z]/) {
        count = split(option["value"], words, "|")
    } else if (option["value"] ~ /^[A-Z]+$/) {
        text = option["text"]
        gsub(/ \([^)]*\)/, "", text)
        sub(/;.*/, "", text)
        sub(/^.*(:| per) /, "", text)
        count = split(text, words, /,? or |, /)
        if (option["value"] == "FORMAT" && words[1] ~ / /)
            count = read_table("export", "Formats:", words, unused)
    }
    for (n = 1; n <= count && words[n] ~ /^[a-z][a-z-]*$/; n++)
        list = list " " words[n]
    return n > 2 ? trim(list) : ""
}

# What to complete as an option's value: "words", "file", "folder", "pid" or "nothing".
function value_kind(option) {
    if (choices(option) != "")
        return "words"
    if (option["value"] ~ /^(FILE|OUT)/)
        return "file"
    return option["value"] == "DIR" ? "folder" : option["value"] == "PID" ? "pid" : "nothing"
}

BEGIN {
    "\"$HOTWICK\" --version" | getline version
    read_help("")
    commands = read_table("", "Commands:", command, purpose)
    for (c = 1; c <= commands; c++)
        if (command[c] != "help")
            read_help(command[c])
}
