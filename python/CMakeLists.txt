# The extension module lissom._engine, with the engine linked in and nothing else exported.

file(GLOB_RECURSE binding_sources CONFIGURE_DEPENDS binding/*.cpp)

function(lissom_configure_module module)
  lissom_configure(${module})
  lissom_drop_unused_code(${module})
  target_compile_options(${module} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-O2>)
  target_include_directories(${module} PRIVATE ${PROJECT_SOURCE_DIR}/src) # for the operators' declarations
  target_link_libraries(${module} PRIVATE lissom_planner lissom::lissom lissom::ort)
  if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_options(${module} PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/binding/exports.map)
  endif()
  if(TARGET lissom_redirect)
    add_dependencies(${module} lissom_redirect)
  endif()
endfunction()

# What `lissom exec` gives glibc's dynamic linker. It lies beside the C library, in lissom/lib.
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(LAV_CURRENT link.h LISSOM_HAS_AUDITORS)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND LISSOM_HAS_AUDITORS)
  add_library(lissom_redirect MODULE redirect/redirect.cpp)
  lissom_configure(lissom_redirect)
  target_compile_options(lissom_redirect PRIVATE
    -ffreestanding -fno-exceptions -fno-stack-protector -fno-sanitize=all)
  target_link_options(lissom_redirect PRIVATE -nostdlib -fno-sanitize=all)
  get_target_property(libraries onnxruntime LIBRARY_OUTPUT_DIRECTORY)
  set_target_properties(lissom_redirect PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${libraries})
  if(SKBUILD)
    install(TARGETS lissom_redirect LIBRARY DESTINATION lissom/lib COMPONENT python)
  endif()
endif()

# What `lissom slim` builds from.
if(SKBUILD)
  install(DIRECTORY ../cmake ../include ../src DESTINATION lissom/slim/source COMPONENT python)
  install(DIRECTORY ../tools/run ../tools/select DESTINATION lissom/slim/source/tools COMPONENT python)
  install(FILES ../tools/CMakeLists.txt DESTINATION lissom/slim/source/tools COMPONENT python)
  install(FILES ../CMakeLists.txt ../LICENSE DESTINATION lissom/slim/source COMPONENT python)
endif()

if(LISSOM_NANOBIND)
  include(${PROJECT_SOURCE_DIR}/cmake/CrossModules.cmake)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

if(NOT SKBUILD)
  set(keep_symbols NOSTRIP) # for profilers and debuggers
endif()
nanobind_add_module(_engine NB_STATIC NB_SUPPRESS_WARNINGS NOMINSIZE ${keep_symbols} ${binding_sources})
lissom_configure_module(_engine)
target_link_libraries(_engine PRIVATE Python::NumPy)

# The development build completes the package where its sources are. Any other links to them from
# its own folder, so that builds do not overwrite each other.
if(PROJECT_BINARY_DIR STREQUAL "${PROJECT_SOURCE_DIR}/build/dev")
  set_target_properties(_engine PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/lissom)
else()
  set_target_properties(_engine PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lissom)
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} lissom/*.py lissom/*/__init__.py)
  list(TRANSFORM entries REPLACE "^(lissom/.+)/__init__.py$" "\\1")
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lissom)
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${entry} ${CMAKE_CURRENT_BINARY_DIR}/${entry} SYMBOLIC)
  endforeach()
endif()

if(SKBUILD)
  install(TARGETS _engine LIBRARY DESTINATION lissom COMPONENT python)
endif()
