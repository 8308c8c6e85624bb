# libonnxruntime.a: the engine, its C++ API and ONNX Runtime's C ABI in one archive.

set(objects ${lissom_objects} $<TARGET_OBJECTS:lissom_ort> $<TARGET_OBJECTS:onnxruntime>)

# Only ELF's linkers can drop code while they link an object. Elsewhere the program's own link drops it.
if(LISSOM_SLIM AND NOT APPLE AND NOT WIN32)
  set(object ${PROJECT_BINARY_DIR}/package/onnxruntime.o)
  set(script ${CMAKE_CURRENT_LIST_DIR}/LinkWhatIsUsed.cmake)
  add_custom_command(OUTPUT ${object} DEPENDS ${objects} ${script} COMMENT "Linking the static library" VERBATIM
    COMMAND ${CMAKE_COMMAND} "-DOBJECTS=${objects}" -DOUTPUT=${object} -DLINKER=${CMAKE_LINKER}
      -DHEADERS=${PROJECT_SOURCE_DIR}/include/lissom -P ${script})
  set(objects ${object})
endif()

add_library(onnxruntime_static STATIC EXCLUDE_FROM_ALL ${objects})
add_dependencies(onnxruntime_static onnxruntime)
set_target_properties(onnxruntime_static PROPERTIES LINKER_LANGUAGE CXX
  OUTPUT_NAME onnxruntime ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/package)

# What a C program links beside it.
if(LISSOM_STATIC_HAS_RUNTIME) # as in a release, where tools/release adds it
  set(static_dependencies "")
elseif(APPLE OR ANDROID OR LISSOM_TARGET)
  set(static_dependencies c++)
else()
  set(static_dependencies stdc++)
endif()
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  list(APPEND static_dependencies m pthread ${CMAKE_DL_LIBS})
endif()
