# A libFuzzer program for each *_fuzzer.cpp, which `make fuzz` builds with Clang. Other builds only compile
# them, so that they meet the same warnings and linters as the rest.

file(GLOB targets CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_fuzzer.cpp)
set(graph_fuzzer_sources graph_mutator.cpp odd_values.cpp)
set(npy_fuzzer_sources ${PROJECT_SOURCE_DIR}/tools/run/npy.cpp ${PROJECT_SOURCE_DIR}/tools/run/arguments.cpp)

function(lissom_configure_fuzzer target)
  lissom_configure_internal(${target})
  lissom_compile_by_folder(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tools)
endfunction()

if(NOT LISSOM_BUILD_FUZZERS)
  add_library(fuzz_targets OBJECT ${targets} ${graph_fuzzer_sources})
  lissom_configure_fuzzer(fuzz_targets)
  target_compile_options(fuzz_targets PRIVATE -O0)
  target_compile_definitions(fuzz_targets PRIVATE LISSOM_ONLY_COMPILED)
  return()
endif()

add_custom_target(fuzzers)
foreach(file IN LISTS targets)
  cmake_path(GET file STEM name)
  add_executable(${name} ${file} ${${name}_sources})
  lissom_configure_fuzzer(${name})
  target_compile_options(${name} PRIVATE -O1)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  target_link_libraries(${name} PRIVATE lissom_planner)
  add_dependencies(fuzzers ${name})
endforeach()
