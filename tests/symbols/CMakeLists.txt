add_executable(name_addresses name_addresses.c)
target_link_libraries(name_addresses PRIVATE hotwick_symbols)

add_node_tests(symbols)
