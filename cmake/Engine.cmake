# The engine: the static library lissom::lissom.

find_package(Threads REQUIRED)

# Settings for all of the project's own C++.
function(lissom_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wno-missing-field-initializers -Wno-psabi -ffunction-sections -fdata-sections
    $<$<BOOL:${LISSOM_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()

# Settings for code that sees the engine's internal headers.
function(lissom_configure_internal target)
  lissom_configure(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  foreach(isa IN LISTS LISSOM_ISAS)
    string(TOUPPER ${isa} name)
    target_compile_definitions(${target} PRIVATE LISSOM_HAS_${name})
  endforeach()
endfunction()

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

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/*.cpp)
file(GLOB abi_sources ${PROJECT_SOURCE_DIR}/src/ort/*.cpp)
list(REMOVE_ITEM sources ${abi_sources})
set(isa_sources ${sources})
list(FILTER isa_sources INCLUDE REGEX "\\.isa\\.cpp$")
list(FILTER sources EXCLUDE REGEX "\\.isa\\.cpp$")

add_library(lissom STATIC ${sources})
add_library(lissom::lissom ALIAS lissom)
lissom_configure_internal(lissom)
target_include_directories(lissom INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(lissom PUBLIC Threads::Threads)
target_compile_options(lissom PRIVATE -fno-math-errno -ffp-contract=off)
set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/base/system.cpp
  PROPERTY COMPILE_DEFINITIONS LISSOM_VERSION="${PROJECT_VERSION}")

# Loops over elements live in src/kernels and are compiled for speed; all else is compiled for size.
foreach(source IN LISTS sources)
  if(source MATCHES "/src/kernels/[^/]*(/[^/]*)?$|/src/base/(convert|small_vector|thread_pool)\\.cpp$")
    set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O2>)
  else()
    set_property(SOURCE ${source} PROPERTY COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-Os>)
  endif()
endforeach()

if(isa_sources)
  foreach(isa portable ${LISSOM_ISAS})
    add_library(lissom_${isa} OBJECT ${isa_sources})
    lissom_configure_internal(lissom_${isa})
    target_compile_definitions(lissom_${isa} PRIVATE LISSOM_ISA=${isa})
    target_compile_options(lissom_${isa} PRIVATE
      ${flags_${isa}} -fno-math-errno -ffp-contract=off $<$<NOT:$<CONFIG:Debug>>:-O2>)
    target_sources(lissom PRIVATE $<TARGET_OBJECTS:lissom_${isa}>)
  endforeach()
endif()
