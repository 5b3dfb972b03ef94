# Prints the completion for zsh. Run it after read_help.awk.

# For a place between single quotes, with a backslash before each of `special`.
function escape(text, special,    result, i, character) {
    for (i = 1; i <= length(text); i++) {
        character = substr(text, i, 1)
        result = result (character == "'" ? "'\\''" : (index(special, character) ? "\\" : "") character)
    }
    return result
}

function value_action(option,    kind) {
    kind = value_kind(option)
    if (kind == "words")
        return "(" choices(option) ")"
    return kind == "file" ? "_files" : kind == "folder" ? "_files -/" : kind == "pid" ? "_pids" : " "
}

function print_option(option,    rest) {
    rest = "[" escape(option["text"], "[]\\") "]"
    if (option["value"])
        rest = rest ":" escape(option["value"], ":") ":" value_action(option)
    if (option["optional"])
        rest = rest "::value: "
    if (option["short"])
        print "        '*" option["short"] (option["value"] ? "+" : "") rest "'"
    print "        '*" option["long"] (option["value"] ? "=" : option["optional"] ? "=-" : "") rest "'"
}

BEGIN {
    print "#compdef hotwick"
    print "# Completion for " version ", made from its help."
    print "local -a subcommands specs"
    print "local -i dashes=${words[(i)--]}"
    print "subcommands=("
    for (c = 1; c <= commands; c++)
        print "    '" command[c] ":" escape(purpose[command[c]], "") "'"
    print ")\n"
    print "if ((dashes < CURRENT)) && [[ $words[2] == (record|serve|scenario) ]]; then"
    print "    shift $dashes words"
    print "    ((CURRENT -= dashes))"
    print "    _normal"
    print "    return"
    print "elif [[ $CURRENT == 2 && $PREFIX == -* ]]; then"
    print "    compadd -- --help --version"
    print "    return"
    print "elif [[ $CURRENT == 2 || ($CURRENT == 3 && $words[2] == help) ]]; then"
    print "    _describe command subcommands"
    print "    return"
    print "fi\n"
    print "case $words[2] in"
    for (c = 1; c <= commands; c++) {
        print command[c] ")\n    specs=("
        for (r = 1; r <= rows[command[c]]; r++)
            if (is_option(row[command[c], r]) && parse_option(row[command[c], r], parsed) &&
                parsed["long"] != "--help")
                print_option(parsed)
        print "    ) ;;"
    }
    print "esac"
    print "shift words"
    print "((CURRENT--))"
    print "_arguments -S $specs '(- *)--help[show the options]' '*:file:_files'"
}
