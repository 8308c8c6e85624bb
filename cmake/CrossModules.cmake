# The extension module for another machine's Pythons, whose interpreters cannot run here: _engine_cp311
# and _engine_abi3, each installed by the component of its ABI. tools/release/wheels.py sets the folders.

function(lissom_add_cross_module abi version suffix)
  set(module _engine_${abi})
  set(prefix ${LISSOM_PYTHON_${abi}})
  add_library(nanobind_${abi} OBJECT ${LISSOM_NANOBIND}/src/nb_combined.cpp)
  lissom_configure(nanobind_${abi})
  target_compile_options(nanobind_${abi} PRIVATE -O2 -w -fno-strict-aliasing
    PUBLIC "SHELL:-include cstdio") # which nanobind expects of Python.h, and the limited API leaves out
  target_compile_definitions(nanobind_${abi} PRIVATE NB_BUILD NB_COMPACT_ASSERTIONS
    PUBLIC $<$<STREQUAL:${abi},abi3>:Py_LIMITED_API=0x030C0000> $<$<BOOL:${WIN32}>:MS_WIN64=>)
  target_include_directories(nanobind_${abi} SYSTEM PUBLIC
    ${LISSOM_NANOBIND}/include ${LISSOM_NANOBIND}/ext/robin_map/include ${LISSOM_NUMPY_HEADERS}
    $<IF:$<BOOL:${WIN32}>,${prefix}/include,${prefix}/include/python${version}>)

  if(APPLE) # zig links no bundles, and Python loads a dynamic library as well
    add_library(${module} SHARED ${binding_sources})
  else()
    add_library(${module} MODULE ${binding_sources})
  endif()
  lissom_configure_module(${module})
  target_link_libraries(${module} PRIVATE nanobind_${abi})
  if(WIN32)
    set(suffix .pyd)
    target_link_libraries(${module} PRIVATE ${prefix}/libs/python$<IF:$<STREQUAL:${abi},abi3>,3,311>.lib)
  elseif(APPLE)
    lissom_export_only(${module} _PyInit__engine)
    target_link_options(${module} PRIVATE LINKER:-undefined,dynamic_lookup)
  endif()
  set_target_properties(${module} PROPERTIES OUTPUT_NAME _engine PREFIX "" SUFFIX ${suffix}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${abi})
  install(TARGETS ${module} LIBRARY DESTINATION lissom COMPONENT ${abi})
endfunction()

lissom_add_cross_module(cp311 3.11 .so)
lissom_add_cross_module(abi3 3.12 .abi3.so)
