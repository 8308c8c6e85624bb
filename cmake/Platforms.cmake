# What differs between operating systems and their linkers. LISSOM_TARGET is set when zig is the compiler.

if(MSVC)
  message(FATAL_ERROR "Lissom's kernels need GNU vectors: on Windows, build with Clang for MinGW or with zig")
endif()

set(LISSOM_PRERELEASE "${SKBUILD_PROJECT_VERSION_FULL}" CACHE STRING "A version such as 1.2.0.dev20270131")
if(LISSOM_PRERELEASE AND NOT LISSOM_PRERELEASE STREQUAL PROJECT_VERSION)
  set_property(SOURCE ${PROJECT_SOURCE_DIR}/src/base/system.cpp
    APPEND PROPERTY COMPILE_DEFINITIONS LISSOM_PRERELEASE="${LISSOM_PRERELEASE}")
endif()

target_link_libraries(lissom PRIVATE ${CMAKE_DL_LIBS})

if(ANDROID)
  # Android 15 may run with pages of 16 KB.
  add_link_options(LINKER:-z,max-page-size=16384)
endif()

function(lissom_drop_unused_code target)
  target_link_options(${target} PRIVATE $<IF:$<BOOL:${APPLE}>,LINKER:-dead_strip,LINKER:--gc-sections>)
endfunction()

# For Apple's linker. zig's takes no pattern, and needs none: its C++ library is hidden as the engine is.
function(lissom_export_only target pattern)
  if(NOT LISSOM_TARGET)
    target_link_options(${target} PRIVATE "LINKER:-exported_symbol,${pattern}")
  endif()
endfunction()
