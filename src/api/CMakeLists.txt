hotwick_layer(api hotwick_capture ${CMAKE_DL_LIBS})
target_sources(hotwick_api PRIVATE $<TARGET_OBJECTS:hotwick_marking> $<TARGET_OBJECTS:hotwick_handler>)
