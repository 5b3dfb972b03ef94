# These start first and in this order, so that no core waits for a long test at the end.
set(long_tests e2e.awkward_programs e2e.harmless e2e.real_programs symbols.dwarf
    e2e.unwind_programs e2e.accounting e2e.deployment e2e.unwind_steps e2e.survival)

function(start_early_if_long test)
    list(FIND long_tests ${test} position)
    if(position GREATER_EQUAL 0)
        math(EXPR cost "1000 - ${position}")
        set_tests_properties(${test} PROPERTIES COST ${cost})
    endif()
endfunction()

add_subdirectory(unit)
add_subdirectory(e2e)
add_subdirectory(symbols)
add_subdirectory(fuzz)
