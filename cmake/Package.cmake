# The C package, in the layout of ONNX Runtime's releases, which build systems expect:
#
#   cmake --build BUILD --target lissom_package
#   cmake --install BUILD --component package --prefix FOLDER --strip
#
# A plain `cmake --install` leaves it out, so that it never replaces ONNX Runtime for a whole system.

set(LISSOM_ORT_HEADERS "" CACHE PATH "A folder of ONNX Runtime's own headers, to add to the C package")

include(${CMAKE_CURRENT_LIST_DIR}/StaticLibrary.cmake)

# From this `lissom slim` tells the size by component. zig writes no map, and strips as it links.
if(LISSOM_SLIM AND LISSOM_TARGET)
  target_link_options(onnxruntime PRIVATE -s)
  if(TARGET lissom-run)
    target_link_options(lissom-run PRIVATE -s)
  endif()
elseif(LISSOM_SLIM AND NOT APPLE AND NOT WIN32)
  target_link_options(onnxruntime PRIVATE LINKER:-Map=${PROJECT_BINARY_DIR}/package/onnxruntime.so.map)
endif()

add_custom_target(lissom_package)
add_dependencies(lissom_package onnxruntime onnxruntime_static)

set(in_package COMPONENT package EXCLUDE_FROM_ALL)
install(TARGETS onnxruntime onnxruntime_static
  LIBRARY DESTINATION lib ${in_package}
  ARCHIVE DESTINATION lib ${in_package}
  RUNTIME DESTINATION lib ${in_package})
if(TARGET lissom-run)
  add_dependencies(lissom_package lissom-run)
  install(TARGETS lissom-run RUNTIME DESTINATION bin ${in_package})
endif()

install(DIRECTORY include/lissom DESTINATION include ${in_package})
if(LISSOM_ORT_HEADERS)
  if(NOT EXISTS "${LISSOM_ORT_HEADERS}/onnxruntime_c_api.h")
    message(FATAL_ERROR "LISSOM_ORT_HEADERS: there is no onnxruntime_c_api.h in ${LISSOM_ORT_HEADERS}")
  endif()
  install(DIRECTORY "${LISSOM_ORT_HEADERS}/" DESTINATION include ${in_package}
    FILES_MATCHING PATTERN "*.h" PATTERN "*.inc")
endif()

file(STRINGS include/lissom/ort_c_api.h api_version REGEX "^#define ORT_API_VERSION ")
string(REGEX REPLACE "[^0-9]*([0-9]+)" "1.\\1.0" ort_release "${api_version}")

# Fills in cmake/package/NAME.in, with variables and then generator expressions, and installs it.
function(lissom_package_file name destination)
  set(folder ${PROJECT_BINARY_DIR}/package)
  configure_file(${PROJECT_SOURCE_DIR}/cmake/package/${name}.in ${folder}/${name}.in @ONLY)
  file(GENERATE OUTPUT ${folder}/$<CONFIG>/${name} INPUT ${folder}/${name}.in)
  install(FILES ${folder}/$<CONFIG>/${name} DESTINATION ${destination} ${in_package})
endfunction()

list(TRANSFORM static_dependencies PREPEND -l OUTPUT_VARIABLE static_flags)
list(JOIN static_flags " " static_flags)
lissom_package_file(VERSION_NUMBER .)
lissom_package_file(libonnxruntime.pc lib/pkgconfig)
lissom_package_file(onnxruntimeConfig.cmake lib/cmake/onnxruntime)
lissom_package_file(lissom-config.cmake lib/cmake/lissom)
write_basic_package_version_file(package/onnxruntimeConfigVersion.cmake
  VERSION ${ort_release} COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/onnxruntimeConfigVersion.cmake
  DESTINATION lib/cmake/onnxruntime ${in_package})
install(FILES ${PROJECT_BINARY_DIR}/lissom-config-version.cmake DESTINATION lib/cmake/lissom ${in_package})
if(LISSOM_REQUIRED_OPERATORS)
  install(FILES ${LISSOM_REQUIRED_OPERATORS} DESTINATION . RENAME required_operators.config ${in_package})
endif()
install(FILES LICENSE DESTINATION . ${in_package})
