find_program(NODE NAMES node nodejs REQUIRED)

# NAME.test.mjs becomes the test e2e.NAME. support/ reads these variables.
file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.test.mjs)
foreach(source ${tests})
    string(REPLACE .test.mjs "" name ${source})
    add_test(NAME e2e.${name}
        COMMAND ${NODE} --test --test-reporter=tap ${CMAKE_CURRENT_SOURCE_DIR}/${source})
    set_tests_properties(e2e.${name} PROPERTIES TIMEOUT 600 ENVIRONMENT
        "HOTWICK_BUILD=${PROJECT_BINARY_DIR};HOTWICK_SANITIZED=$<BOOL:${HOTWICK_SANITIZE}>")
    start_early_if_long(e2e.${name})
endforeach()

add_executable(make_recording make_recording.c)
target_link_libraries(make_recording PRIVATE hotwick_formats)

add_executable(step_stacks step_stacks.c)
target_link_libraries(step_stacks PRIVATE hotwick_collect)

add_executable(tiny_jit tiny_jit.c)
target_link_libraries(tiny_jit PRIVATE hotwick_api)

add_executable(forked_isolate forked_isolate.c)
target_link_libraries(forked_isolate PRIVATE hotwick_api)

add_executable(traced_program traced_program.c)
target_link_libraries(traced_program PRIVATE hotwick_api)
