# The programs that `make test-cross` runs on other machines.

add_executable(run_cases run_cases.cpp)
lissom_configure(run_cases)
target_compile_options(run_cases PRIVATE -Os)
target_link_libraries(run_cases PRIVATE lissom::lissom)

if(NOT LISSOM_GTEST_SOURCES)
  return()
endif()

add_library(cross_gtest OBJECT ${LISSOM_GTEST_SOURCES}/src/gtest-all.cc ${LISSOM_GTEST_SOURCES}/src/gtest_main.cc)
target_compile_features(cross_gtest PUBLIC cxx_std_20)
target_compile_definitions(cross_gtest PUBLIC GTEST_HAS_PTHREAD=0)
target_compile_options(cross_gtest PRIVATE -O0 -w)
target_include_directories(cross_gtest SYSTEM PUBLIC ${LISSOM_GTEST_SOURCES}/include PRIVATE ${LISSOM_GTEST_SOURCES})
set_target_properties(cross_gtest PROPERTIES UNITY_BUILD ON POSITION_INDEPENDENT_CODE ON)

# The kernels need only src/base, so this is built without compiling the rest of the engine.
file(GLOB sources CONFIGURE_DEPENDS ../kernels/*_test.cpp)
add_executable(cross_kernels_test ${sources})
lissom_configure_internal(cross_kernels_test)
lissom_compile_by_folder(cross_kernels_test)
lissom_drop_unused_code(cross_kernels_test) # and with it what src/base asks of the rest
target_include_directories(cross_kernels_test PRIVATE ..)
target_compile_options(cross_kernels_test PRIVATE -O1)
target_link_libraries(cross_kernels_test PRIVATE cross_gtest cross_base Threads::Threads ${CMAKE_DL_LIBS})

get_target_property(base lissom SOURCES)
set(kernel_objects ${base})
list(FILTER base INCLUDE REGEX "/src/base/")
list(FILTER kernel_objects INCLUDE REGEX "TARGET_OBJECTS")
list(FILTER kernel_objects EXCLUDE REGEX "links")
add_library(cross_base STATIC ${base})
lissom_configure_internal(cross_base)
lissom_compile_by_folder(cross_base)
target_sources(cross_base PRIVATE ${kernel_objects})
target_compile_definitions(cross_base PRIVATE $<TARGET_PROPERTY:lissom,COMPILE_DEFINITIONS>)
target_compile_options(cross_base PRIVATE -O0)

# For a toolchain that names its emulator. GoogleTest deals the tests out to the shards.
enable_testing()
foreach(shard RANGE 3)
  add_test(NAME kernels_${shard} COMMAND cross_kernels_test --gtest_brief=1)
  set_tests_properties(kernels_${shard} PROPERTIES ENVIRONMENT "GTEST_TOTAL_SHARDS=4;GTEST_SHARD_INDEX=${shard}")
endforeach()

# The shards run on qemu's default CPU, which has every feature. Each of these must offer its target,
# and stops at an instruction that it lacks.
if(neon IN_LIST LISSOM_ISAS)
  set(cpus max neoverse-n1 cortex-a53)
  set(targets i8mm dotprod neon)
  foreach(cpu target IN ZIP_LISTS cpus targets)
    add_test(NAME target_${target} COMMAND cross_kernels_test --gtest_brief=1
      --gtest_filter=MicroKernels.*:BlockValues.*:Int8Gemm.Convolves*:WeightOnlyGemm.Gives*)
    set_tests_properties(target_${target} PROPERTIES ENVIRONMENT "QEMU_CPU=${cpu};LISSOM_ISA=${target}")
  endforeach()
endif()
