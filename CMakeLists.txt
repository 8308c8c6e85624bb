cmake_minimum_required(VERSION 3.21)
project(lissom VERSION 0.1.0 LANGUAGES CXX)

option(LISSOM_BUILD_TOOLS "Build lissom-run" ${PROJECT_IS_TOP_LEVEL})
option(LISSOM_BUILD_TESTS "Build the C++ tests, which need GoogleTest" OFF)
option(LISSOM_BUILD_BENCHMARKS "Build the kernels' benchmarks, which need Google Benchmark" OFF)
option(LISSOM_BUILD_FUZZERS "Build the fuzzers, which need Clang" OFF)
option(LISSOM_BUILD_PYTHON "Build the Python module, which needs nanobind and numpy" ${LISSOM_BUILD_TESTS})
option(LISSOM_PROVIDERS "Host the plug-ins of execution providers" ON)
option(LISSOM_WARNINGS_AS_ERRORS "Fail on compiler warnings" OFF)
option(LISSOM_UNITY_BUILD "Compile each folder as one unit" ON)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

include(cmake/Engine.cmake)
include(cmake/Platforms.cmake)
include(cmake/Slim.cmake)
include(cmake/Install.cmake)
add_subdirectory(src/ort)

if(LISSOM_BUILD_TOOLS)
  add_subdirectory(tools)
endif()

include(cmake/Package.cmake)

if(LISSOM_BUILD_PYTHON AND (SKBUILD OR NOT CMAKE_CROSSCOMPILING))
  add_subdirectory(python)
endif()

if(LISSOM_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

if(LISSOM_BUILD_TESTS OR LISSOM_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()

if(LISSOM_BUILD_BENCHMARKS)
  add_subdirectory(bench/kernels)
endif()

if(LISSOM_BUILD_TESTS OR LISSOM_GTEST_SOURCES)
  add_subdirectory(tests/cross)
endif()
