# The instruction sets that kernels are compiled for: LISSOM_ISAS, and flags_<set> for each.

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set(default_isas avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  set(default_isas neon)
endif()
set(LISSOM_ISAS "${default_isas}" CACHE STRING "Instruction sets to compile kernels for, besides portable")
set(flags_avx2 -mavx2 -mfma -mf16c)
set(flags_avx512 ${flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
# GCC's first scheduling pass hoists so many loads that a product's sums no longer fit in registers.
set(flags_neon $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
# On POWER, Clang warns of a future default of AltiVec's for every comparison of GNU vectors.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(ppc|powerpc)" AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set(flags_portable -Wno-deprecated-altivec-src-compat)
endif()
