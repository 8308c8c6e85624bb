# What differs between operating systems and their linkers. LISSOM_TARGET is set when zig is the compiler.

if(MSVC)
  message(FATAL_ERROR "Lissom's kernels need GNU vectors: on Windows, build with Clang for MinGW or with zig")
endif()

set(LISSOM_PRERELEASE "${SKBUILD_PROJECT_VERSION_FULL}" CACHE STRING "A version such as 1.2.0.dev20270131")
if(LISSOM_PRERELEASE AND NOT LISSOM_PRERELEASE STREQUAL PROJECT_VERSION)
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/base/os/system.cpp
    APPEND PROPERTY COMPILE_DEFINITIONS LISSOM_PRERELEASE="${LISSOM_PRERELEASE}")
endif()

target_link_libraries(lissom PRIVATE ${CMAKE_DL_LIBS})

if(ANDROID)
  # Android 15 may run with pages of 16 KB.
  add_link_options(LINKER:-z,max-page-size=16384)
endif()

# The NEON of 32-bit Arm flushes subnormal numbers to zero, and Clang, unlike GCC, uses it for vectors of
# floats. Only the products, which would be several times slower without it, and the copies may.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^arm" AND CMAKE_SIZEOF_VOID_P EQUAL 4 AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set(exact_sources ${isa_sources})
  list(FILTER exact_sources EXCLUDE REGEX "/(float/f32|f32_rows|rotation|row_products|winograd/[a-z_]*|tile_copy)\\.isa\\.cpp$")
  set_property(SOURCE ${exact_sources} APPEND PROPERTY COMPILE_OPTIONS -Xclang -target-feature -Xclang -neon)
endif()

# Packed relocations take a twentieth of the room. The C library that loads them must know them,
# and some linkers mark them so that it refuses.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_CROSSCOMPILING)
  include(CheckCXXSourceRuns)
  set(CMAKE_REQUIRED_FLAGS -fPIE)
  set(CMAKE_REQUIRED_LINK_OPTIONS -pie LINKER:-z,pack-relative-relocs LINKER:--fatal-warnings)
  check_cxx_source_runs("#include <features.h>
    static_assert(__GLIBC_PREREQ(2, 36));
    int main() {}" LISSOM_PACKS_RELOCATIONS)
  unset(CMAKE_REQUIRED_FLAGS)
  unset(CMAKE_REQUIRED_LINK_OPTIONS)
  if(LISSOM_PACKS_RELOCATIONS)
    add_link_options(LINKER:-z,pack-relative-relocs)
  endif()
endif()

function(lissom_drop_unused_code target)
  target_link_options(${target} PRIVATE $<IF:$<BOOL:${APPLE}>,LINKER:-dead_strip,LINKER:--gc-sections>)
  if(APPLE AND LISSOM_TARGET)
    target_link_options(${target} PRIVATE LINKER:-x) # the local symbols, which zig leaves in only here
  endif()
endfunction()

if(APPLE AND LISSOM_TARGET)
  add_library(lissom_private_allocation OBJECT ${CMAKE_CURRENT_LIST_DIR}/private_allocation.cpp)
  lissom_configure(lissom_private_allocation)
  target_compile_options(lissom_private_allocation PRIVATE -fvisibility-global-new-delete=force-hidden)
endif()

# For Apple's systems. zig's linker takes no pattern, but all else in its C++ library is hidden already.
function(lissom_export_only target pattern)
  if(LISSOM_TARGET)
    target_link_libraries(${target} PRIVATE lissom_private_allocation)
  else()
    target_link_options(${target} PRIVATE "LINKER:-exported_symbol,${pattern}")
  endif()
endfunction()
