# bench_kernels: each kernel family's speed as a share of the machine's peak.

find_package(benchmark REQUIRED)

add_executable(bench_kernels EXCLUDE_FROM_ALL harness.cpp microkernels.cpp float_kernels.cpp int8_kernels.cpp
  streams.cpp)
lissom_configure_internal(bench_kernels)
lissom_compile_by_folder(bench_kernels)
target_compile_options(bench_kernels PRIVATE -O1)
target_link_libraries(bench_kernels PRIVATE lissom::lissom benchmark::benchmark)

foreach(isa portable ${LISSOM_ISAS})
  add_library(bursts_${isa} OBJECT EXCLUDE_FROM_ALL bursts.isa.cpp)
  lissom_configure_internal(bursts_${isa})
  target_compile_definitions(bursts_${isa} PRIVATE LISSOM_ISA=${isa})
  target_compile_options(bursts_${isa} PRIVATE ${flags_${isa}} -ffp-contract=off -O2)
  target_sources(bench_kernels PRIVATE $<TARGET_OBJECTS:bursts_${isa}>)
endforeach()
