# Slim builds: docs/deployment.md. All the engine is compiled as for the full build, but for one unit, which
# refers only to the selected operators and features. The linker drops the rest.
#
# Defines lissom::lissom, and adds that unit to lissom_objects.

set(LISSOM_REQUIRED_OPERATORS "" CACHE FILEPATH "A required_operators.config: build only what it needs")
set(LISSOM_SELECTION "" CACHE PATH "The folder in which `lissom slim` has put selected/, in place of a config")
set(LISSOM_SELECT_PROGRAM "" CACHE FILEPATH "A lissom-select that runs on this machine, for cross builds")
option(LISSOM_SMALLEST "In a slim build, spend time to save another tenth of the size" OFF)
mark_as_advanced(LISSOM_SELECTION LISSOM_SELECT_PROGRAM)

function(lissom_add_links target)
  add_library(${target} OBJECT ${PROJECT_SOURCE_DIR}/src/slim/links.cpp)
  lissom_configure_internal(${target})
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
endfunction()

lissom_add_links(lissom_all_links)
target_sources(lissom PRIVATE $<TARGET_OBJECTS:lissom_all_links>)

# What decides on a selection, for the Python module and for lissom-select.
file(GLOB planner_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/slim/*.cpp)
list(FILTER planner_sources EXCLUDE REGEX "/links\\.cpp$")
add_library(lissom_planner STATIC EXCLUDE_FROM_ALL ${planner_sources})
lissom_configure_internal(lissom_planner)
lissom_compile_by_folder(lissom_planner)
target_compile_options(lissom_planner PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
target_link_libraries(lissom_planner PUBLIC lissom)

add_executable(lissom-select EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/tools/select/main.cpp)
lissom_configure_internal(lissom-select)
target_link_libraries(lissom-select PRIVATE lissom_planner)

if(NOT LISSOM_REQUIRED_OPERATORS AND NOT LISSOM_SELECTION)
  add_library(lissom::lissom ALIAS lissom)
  list(APPEND lissom_objects $<TARGET_OBJECTS:lissom_all_links>)
  return()
endif()

set(LISSOM_SLIM ON)
set(LISSOM_PROVIDERS OFF)
if(LISSOM_BUILD_PYTHON OR LISSOM_BUILD_TESTS)
  message(FATAL_ERROR "The Python module and the tests need the full engine: build them in another folder")
endif()

# Sets `program` to a lissom-select that runs here, and `maker` to the target that builds it.
function(lissom_find_select program maker)
  if(LISSOM_SELECT_PROGRAM)
    set(${program} ${LISSOM_SELECT_PROGRAM} PARENT_SCOPE)
  elseif(NOT CMAKE_CROSSCOMPILING)
    set(${program} lissom-select PARENT_SCOPE)
  else()
    include(ExternalProject)
    set(folder ${PROJECT_BINARY_DIR}/host)
    set(path ${folder}/lissom-select$<$<BOOL:${CMAKE_HOST_WIN32}>:.exe>)
    # These variables would make it a build for the target. The program only reads declarations.
    set(cmake ${CMAKE_COMMAND} -E env --unset=CC --unset=CXX --unset=CXXFLAGS --unset=LDFLAGS --unset=SDKROOT
      --unset=CMAKE_TOOLCHAIN_FILE --unset=IPHONEOS_DEPLOYMENT_TARGET ${CMAKE_COMMAND})
    ExternalProject_Add(lissom_host SOURCE_DIR ${PROJECT_SOURCE_DIR} BINARY_DIR ${folder}
      CONFIGURE_COMMAND ${cmake} ${PROJECT_SOURCE_DIR} -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CXX_FLAGS_DEBUG= -DLISSOM_ISAS=
      BUILD_COMMAND ${cmake} --build . --target lissom-select
      INSTALL_COMMAND "" BUILD_ALWAYS ON BUILD_BYPRODUCTS ${path})
    set(${program} ${path} PARENT_SCOPE)
    set(${maker} lissom_host PARENT_SCOPE)
  endif()
endfunction()

if(LISSOM_REQUIRED_OPERATORS)
  if(NOT EXISTS "${LISSOM_REQUIRED_OPERATORS}")
    message(FATAL_ERROR "LISSOM_REQUIRED_OPERATORS: there is no file ${LISSOM_REQUIRED_OPERATORS}")
  endif()
  set(LISSOM_SELECTION ${PROJECT_BINARY_DIR}/selection)
  set(folder ${LISSOM_SELECTION}/selected)
  set(files ${folder}/operators.def ${folder}/features.h ${folder}/requested_features.h)
  file(MAKE_DIRECTORY ${folder})
  lissom_find_select(program maker)
  add_custom_command(OUTPUT ${files} COMMAND ${program} ${LISSOM_REQUIRED_OPERATORS} ${folder}
    DEPENDS ${program} ${maker} ${LISSOM_REQUIRED_OPERATORS} COMMENT "Selecting operators" VERBATIM)
endif()
add_custom_target(lissom_selection DEPENDS ${files})

# For a target that reads the selection.
function(lissom_select_for target)
  target_compile_definitions(${target} PRIVATE LISSOM_SLIM)
  target_include_directories(${target} PRIVATE ${LISSOM_SELECTION})
  add_dependencies(${target} lissom_selection)
endfunction()

lissom_add_links(lissom_selected_links)
lissom_select_for(lissom_selected_links)
list(APPEND lissom_objects $<TARGET_OBJECTS:lissom_selected_links>)

add_library(lissom_slim STATIC ${lissom_objects})
add_library(lissom::lissom ALIAS lissom_slim)
add_dependencies(lissom_slim lissom)
target_compile_features(lissom_slim PUBLIC cxx_std_20)
target_link_libraries(lissom_slim PUBLIC Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(lissom_slim PROPERTIES EXPORT_NAME lissom LINKER_LANGUAGE CXX
  INTERFACE_INCLUDE_DIRECTORIES "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>;$<INSTALL_INTERFACE:include>")

if(NOT LISSOM_SMALLEST OR APPLE OR WIN32)
  return()
endif()

# No exception passes through the loops of an instruction set, so only a debugger misses their unwind tables.
foreach(isa portable ${LISSOM_ISAS})
  target_compile_options(lissom_${isa} PRIVATE
    -fno-exceptions -fno-asynchronous-unwind-tables -fno-unwind-tables -falign-functions=1)
endforeach()

# Otherwise each segment is padded to whole pages in the file.
add_link_options(LINKER:-z,noseparate-code)

# Link-time optimisation, for the shared library. The objects hold machine code too, for all other links.
include(CheckIPOSupported)
check_ipo_supported(RESULT supported LANGUAGES CXX)
if(supported AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # A frame pointer costs fewer bytes of code than it saves in unwind tables.
  set(flags -flto -ffat-lto-objects -fno-omit-frame-pointer -Oz)
  target_compile_options(lissom PRIVATE ${flags})
  target_compile_options(lissom_selected_links PRIVATE ${flags})
  add_compile_options(${flags})
  set(optimise -flto -flto-partition=one -Os -ffunction-sections -fdata-sections)
  add_link_options("$<IF:$<STREQUAL:$<TARGET_PROPERTY:NAME>,onnxruntime>,${optimise},-fno-lto>")
  target_link_options(lissom-select PRIVATE -fno-lto)
endif()
