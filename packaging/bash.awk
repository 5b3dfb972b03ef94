# Prints the completion for bash. Run it after read_help.awk.

function offer(arguments) {
    return "_hotwick_offer " arguments
}

function value_action(option,    kind) {
    kind = value_kind(option)
    if (kind == "words")
        return offer("-W '" choices(option) "'")
    return kind == "file" ? "_filedir" : kind == "folder" ? "_filedir -d" : kind == "pid" ? "_pids" : ":"
}

function print_command(name,    r, option, flags) {
    print "    " name ")\n        case $prev in"
    for (r = 1; r <= rows[name]; r++) {
        if (!is_option(row[name, r]) || !parse_option(row[name, r], option))
            continue
        if (option["long"] != "--help")
            flags = flags option["long"] " "
        if (option["value"])
            print "        " (option["short"] ? option["short"] " | " : "") option["long"] ") " \
                value_action(option) "; return ;;"
    }
    print "        esac\n        flags='" flags "--help' ;;"
}

BEGIN {
    for (c = 1; c <= commands; c++)
        names = names " " command[c]
    print "# Completion for " version ", made from its help. It needs bash-completion."
    print "_hotwick_offer() {"
    print "    mapfile -t COMPREPLY < <(compgen \"$@\" -- \"$cur\")"
    print "}\n"
    print "_hotwick() {"
    print "    local cur prev words cword split flags i"
    print "    for ((i = 2; i < COMP_CWORD; i++)); do"
    print "        [[ ${COMP_WORDS[i]} == -- && ${COMP_WORDS[1]} == @(record|serve|scenario) ]] || continue"
    print "        _command_offset $((i + 1))"
    print "        return"
    print "    done"
    print "    _init_completion -s || return"
    print "    if ((cword == 1)) || [[ $cword == 2 && $prev == help ]]; then"
    print "        [[ $cur == -* ]] && flags='--help --version'"
    print "        " offer("-W \"${flags:-" trim(names) "}\"")
    print "        return"
    print "    fi"
    print "    case ${words[1]} in"
    for (c = 1; c <= commands; c++)
        if (rows[command[c]])
            print_command(command[c])
    print "    esac"
    print "    if [[ $cur == -* ]]; then " offer("-W \"${flags-}\"") "; else _filedir; fi"
    print "}\n"
    print "complete -F _hotwick hotwick"
}
