# Fails if the OBJECTS need a symbol that none of them defines and that the file ALLOWED does not list.
cmake_minimum_required(VERSION 3.22)

function(list_symbols option result)
    execute_process(COMMAND ${NM} ${option} --format=posix ${OBJECTS}
        OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
    string(REGEX REPLACE "[^\n]*:\n" "" table "${table}")
    string(REGEX REPLACE " [^\n]*\n" ";" names "${table}")
    string(REPLACE "\n" "" names "${names}")
    set(${result} ${names} PARENT_SCOPE)
endfunction()

list_symbols(--undefined-only imports)
list_symbols(--defined-only definitions)
file(STRINGS ${ALLOWED} allowed)
list(REMOVE_ITEM imports ${definitions} ${allowed})
if(imports)
    list(REMOVE_DUPLICATES imports)
    message(FATAL_ERROR "Signal handler code imports what ${ALLOWED} does not list: ${imports}")
endif()
