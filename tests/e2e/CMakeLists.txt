add_node_tests(e2e)

add_executable(make_recording make_recording.c)
target_link_libraries(make_recording PRIVATE hotwick_formats)

add_executable(step_stacks step_stacks.c)
target_link_libraries(step_stacks PRIVATE hotwick_collect)

add_executable(served_program served_program.c)
target_link_libraries(served_program PRIVATE hotwick_api)

add_executable(tiny_jit tiny_jit.c)
target_link_libraries(tiny_jit PRIVATE hotwick_api)

add_executable(forked_isolate forked_isolate.c)
target_link_libraries(forked_isolate PRIVATE hotwick_api)

add_executable(traced_program traced_program.c)
target_link_libraries(traced_program PRIVATE hotwick_api)

add_executable(transport_peer transport_peer.c)
target_link_libraries(transport_peer PRIVATE hotwick_service)

add_executable(vm_program vm_program.c)
target_link_libraries(vm_program PRIVATE hotwick_api)

add_executable(serving_program serving_program.c)
target_link_libraries(serving_program PRIVATE hotwick_api)

add_executable(remote_driver remote_driver.c)
target_link_libraries(remote_driver PRIVATE hotwick_service)
