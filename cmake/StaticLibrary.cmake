# libonnxruntime.a: the engine, its C++ API and ONNX Runtime's C ABI in one archive.

add_library(onnxruntime_static STATIC EXCLUDE_FROM_ALL src/ort/exports.cpp
  ${lissom_objects} $<TARGET_OBJECTS:lissom_ort>)
lissom_configure_internal(onnxruntime_static)
add_dependencies(onnxruntime_static lissom_ort)
set_target_properties(onnxruntime_static PROPERTIES
  OUTPUT_NAME onnxruntime ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/package)

# What a C program links beside it.
if(APPLE OR ANDROID OR LISSOM_TARGET)
  set(static_dependencies c++)
else()
  set(static_dependencies stdc++)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  list(APPEND static_dependencies m pthread ${CMAKE_DL_LIBS})
endif()
