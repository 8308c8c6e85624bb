# ONNX Runtime's C ABI: lissom_ort holds the table, and the shared library libonnxruntime exports it.

# Each folder includes only those before it.
lissom_sources_in(sources ort/core ort/c_api ort/custom_ops ort/editor)
set(without_host ${CMAKE_CURRENT_SOURCE_DIR}/host/without_host.cpp)
if(LISSOM_PROVIDERS)
  lissom_sources_in(host_sources partition ort/host)
  list(REMOVE_ITEM host_sources ${without_host})
else()
  set(host_sources ${without_host})
endif()
list(APPEND sources ${host_sources})
add_library(lissom_ort STATIC ${sources})
add_library(lissom::ort ALIAS lissom_ort)
set_target_properties(lissom_ort PROPERTIES EXPORT_NAME ort)
lissom_configure_internal(lissom_ort)
lissom_compile_by_folder(lissom_ort)
target_compile_options(lissom_ort PRIVATE $<$<NOT:$<CONFIG:Debug>>:$<IF:$<CXX_COMPILER_ID:GNU>,-Os,-Oz>>)
target_compile_definitions(lissom_ort PRIVATE LISSOM_PROVIDERS=$<BOOL:${LISSOM_PROVIDERS}>)
target_link_libraries(lissom_ort PUBLIC lissom::lissom PRIVATE ${CMAKE_DL_LIBS})
if(LISSOM_SLIM)
  lissom_select_for(lissom_ort)
endif()

add_library(onnxruntime SHARED exports.cpp)
lissom_configure_internal(onnxruntime)
target_link_libraries(onnxruntime PRIVATE lissom_ort)
set_target_properties(onnxruntime PROPERTIES SOVERSION 1 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
lissom_drop_unused_code(onnxruntime)
if(WIN32)
  target_link_options(onnxruntime PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/exports.def)
  set_target_properties(onnxruntime PROPERTIES PREFIX "" IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
elseif(APPLE)
  lissom_export_only(onnxruntime "_Ort*")
else()
  # Clients close the library while its workers sleep, so it must stay mapped.
  target_link_options(onnxruntime PRIVATE LINKER:-z,nodelete
    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

# The library belongs to the Python package too, which python/CMakeLists.txt puts in the same places.
if(PROJECT_BINARY_DIR STREQUAL "${PROJECT_SOURCE_DIR}/build/dev")
  set_target_properties(onnxruntime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_SOURCE_DIR}/python/lissom/lib)
else()
  set_target_properties(onnxruntime PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python/lissom/lib)
endif()

if(SKBUILD)
  install(TARGETS onnxruntime
    LIBRARY DESTINATION lissom/lib COMPONENT python RUNTIME DESTINATION lissom/lib COMPONENT python)
else()
  install(TARGETS lissom_ort EXPORT lissom)
  # A folder of its own, so that installing Lissom never replaces ONNX Runtime for a whole system.
  set(folder ${CMAKE_INSTALL_LIBDIR}/lissom)
  install(TARGETS onnxruntime LIBRARY DESTINATION ${folder} ARCHIVE DESTINATION ${folder} RUNTIME DESTINATION ${folder})
endif()
