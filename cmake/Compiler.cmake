if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_library(hotwick_warnings INTERFACE)
target_compile_definitions(hotwick_warnings INTERFACE _GNU_SOURCE HOTWICK_VERSION="${PROJECT_VERSION}")
target_include_directories(hotwick_warnings INTERFACE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_options(hotwick_warnings INTERFACE
    $<$<BOOL:${HOTWICK_WERROR}>:-Werror>
    -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wundef -Wformat=2
    -Wno-format-nonliteral $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)

# Skylake and its successors run a loop slowly if a jump in it touches a 32-byte boundary.
include(CheckCCompilerFlag)
set(jump_padding -mbranches-within-32B-boundaries)
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    set(jump_padding -Wa,${jump_padding})
endif()
check_c_compiler_flag(${jump_padding} HOTWICK_CAN_PAD_JUMPS)
if(HOTWICK_CAN_PAD_JUMPS AND NOT HOTWICK_SANITIZE)
    target_compile_options(hotwick_warnings INTERFACE $<$<COMPILE_LANGUAGE:C>:${jump_padding}>)
endif()

add_library(hotwick_options INTERFACE)
target_link_libraries(hotwick_options INTERFACE hotwick_warnings)
if(HOTWICK_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_compile_options(hotwick_options INTERFACE ${sanitizers})
    target_link_options(hotwick_options INTERFACE ${sanitizers})
    target_compile_definitions(hotwick_options INTERFACE HOTWICK_SANITIZED)
endif()

if(HOTWICK_FUZZ)
    target_compile_options(hotwick_options INTERFACE -fsanitize=fuzzer-no-link)
endif()

# Makes the static library hotwick_NAME from every C file in the current folder.
function(hotwick_layer name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
    add_library(hotwick_${name} STATIC ${sources})
    target_link_libraries(hotwick_${name} PUBLIC hotwick_options ${ARGN})
endfunction()
