# The library that the signal engine preloads. It must load into any program, so it takes no
# sanitizer, and no hardening that calls into libc. Its wrappers rely on -O2 for their tail calls.
add_library(hotwick_runtime_options INTERFACE)
target_link_libraries(hotwick_runtime_options INTERFACE hotwick_warnings)
target_compile_options(hotwick_runtime_options INTERFACE
    -O2 -fno-sanitize=all -fno-stack-protector -U_FORTIFY_SOURCE -fno-lto -fasynchronous-unwind-tables)

file(GLOB handler_sources CONFIGURE_DEPENDS handler/*.c)
add_library(hotwick_handler OBJECT ${handler_sources})
target_link_libraries(hotwick_handler PRIVATE hotwick_runtime_options)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(hotwick_runtime MODULE ${sources} $<TARGET_OBJECTS:hotwick_handler>)
target_link_libraries(hotwick_runtime PRIVATE hotwick_runtime_options Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(hotwick_runtime PRIVATE
    -fno-sanitize=all LINKER:-z,now,-z,nodelete,-z,defs,--as-needed
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(hotwick_runtime PROPERTIES
    OUTPUT_NAME hotwick-runtime
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/hotwick)

add_custom_command(TARGET hotwick_runtime PRE_LINK VERBATIM
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=$<TARGET_OBJECTS:hotwick_handler>"
        -DALLOWED=${CMAKE_CURRENT_SOURCE_DIR}/handler/allowed_imports.txt
        -P ${CMAKE_CURRENT_SOURCE_DIR}/check_imports.cmake)

# The command looks for it at this path relative to itself, so an install can be moved.
install(TARGETS hotwick_runtime LIBRARY DESTINATION lib/hotwick)
