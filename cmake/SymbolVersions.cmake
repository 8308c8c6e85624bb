# The symbol versions of ONNX Runtime's releases, for the shared library on Linux.
#
# What was built against release 1.N.P asks for OrtGetApiBase@VERS_1.N.P. The dynamic linker wants that version to be
# defined, and then accepts the plain symbol. The static linker wants an alias of exactly that name. The plain symbols
# belong to no version, so a program that is linked against Lissom asks for none.

function(lissom_export_symbol_versions target)
  file(STRINGS ${PROJECT_SOURCE_DIR}/include/lissom/ort_c_api.h line REGEX "^#define ORT_API_VERSION ")
  string(REGEX MATCH "[0-9]+" newest "${line}")
  # A program does not start if its version is missing, so releases that are yet to come have theirs too.
  math(EXPR last "${newest} + 24")

  set(script "")
  set(aliased "")
  set(hidden "local: [^O]*; O[^r]*; Or[^t]*;") # all but Ort*, which would join the version if it were named
  foreach(minor RANGE ${last})
    foreach(patch RANGE 5)
      string(APPEND script "VERS_1.${minor}.${patch} { ${hidden} };\n")
      set(hidden "")
      if(minor LESS_EQUAL newest)
        string(APPEND aliased "ALIASES(\"VERS_1.${minor}.${patch}\")\n")
      endif()
    endforeach()
  endforeach()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/versions)
  file(CONFIGURE OUTPUT ${folder}/versions.map CONTENT "${script}")
  file(CONFIGURE OUTPUT ${folder}/releases.def CONTENT "${aliased}")

  # The static library takes the target's own objects, and must not get this one.
  add_library(lissom_versioned_exports OBJECT ${PROJECT_SOURCE_DIR}/src/ort/versioned_exports.cpp)
  lissom_configure_internal(lissom_versioned_exports)
  target_include_directories(lissom_versioned_exports PRIVATE ${folder})
  target_link_libraries(${target} PRIVATE lissom_versioned_exports)
  # The aliases must call this library's functions, and not those of another that was loaded earlier.
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic LINKER:--version-script=${folder}/versions.map)
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${folder}/versions.map)
endfunction()
