add_executable(name_addresses name_addresses.c)
target_link_libraries(name_addresses PRIVATE hotwick_symbols)

# NAME.test.mjs becomes the test symbols.NAME. They share the end-to-end tests' support.
file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.test.mjs)
foreach(source ${tests})
    string(REPLACE .test.mjs "" name ${source})
    add_test(NAME symbols.${name}
        COMMAND ${NODE} --test --test-reporter=tap ${CMAKE_CURRENT_SOURCE_DIR}/${source})
    set_tests_properties(symbols.${name} PROPERTIES
        TIMEOUT 600 ENVIRONMENT "HOTWICK_BUILD=${PROJECT_BINARY_DIR}")
    start_early_if_long(symbols.${name})
endforeach()
