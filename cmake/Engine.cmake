# The engine: the static library lissom, which Slim.cmake completes.

find_package(Threads REQUIRED)
include(${CMAKE_CURRENT_LIST_DIR}/InstructionSets.cmake)

# Settings for all of the project's own C++.
function(lissom_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wno-missing-field-initializers -Wno-psabi -ffunction-sections -fdata-sections
    $<$<BOOL:${LISSOM_WARNINGS_AS_ERRORS}>:-Werror>)
endfunction()

# Settings for code that sees the engine's internal headers.
function(lissom_configure_internal target)
  lissom_configure(${target})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  foreach(isa IN LISTS LISSOM_ISAS)
    string(TOUPPER ${isa} name)
    target_compile_definitions(${target} PRIVATE LISSOM_HAS_${name})
  endforeach()
endfunction()

# Compiles each folder's sources as one unit, which parses the headers once and takes a third of the
# time. Names in anonymous namespaces must therefore be unique within a folder.
function(lissom_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${LISSOM_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  # GCC takes an included source for a header, in which it distrusts anonymous namespaces.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  get_target_property(files ${target} SOURCES)
  foreach(file IN LISTS files)
    cmake_path(ABSOLUTE_PATH file NORMALIZE OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} name)
    set_property(SOURCE ${file} PROPERTY UNITY_GROUP ${name})
  endforeach()
endfunction()

# Sets `result` to the sources in these folders of src/, at any depth.
function(lissom_sources_in result)
  list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/\\0/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${patterns})
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# Loops over elements are compiled for speed, and all else for size. tests/structure checks each file's flags.
lissom_sources_in(sources base graph format weights ops passes runtime insight)
lissom_sources_in(loop_sources kernels)
foreach(file types/convert.cpp small_vector.cpp threads/parallel_loop.cpp threads/thread_pool.cpp threads/worker.cpp)
  list(REMOVE_ITEM sources ${PROJECT_SOURCE_DIR}/src/base/${file})
  list(APPEND loop_sources ${PROJECT_SOURCE_DIR}/src/base/${file})
endforeach()
set(isa_sources ${loop_sources})
list(FILTER isa_sources INCLUDE REGEX "\\.isa\\.cpp$")
list(REMOVE_ITEM loop_sources ${isa_sources})

add_library(lissom STATIC ${sources})
lissom_configure_internal(lissom)
lissom_compile_by_folder(lissom)
target_include_directories(lissom INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(lissom PUBLIC Threads::Threads)
target_compile_definitions(lissom PRIVATE LISSOM_VERSION="${PROJECT_VERSION}")
target_compile_options(lissom PRIVATE -fno-math-errno -ffp-contract=off $<$<NOT:$<CONFIG:Debug>>:-Os>)

add_library(lissom_loops OBJECT ${loop_sources})
lissom_configure_internal(lissom_loops)
lissom_compile_by_folder(lissom_loops)
target_compile_options(lissom_loops PRIVATE -fno-math-errno -ffp-contract=off $<$<NOT:$<CONFIG:Debug>>:-O2>)
set(lissom_objects $<TARGET_OBJECTS:lissom_loops>)

foreach(isa portable ${LISSOM_ISAS})
  add_library(lissom_${isa} OBJECT ${isa_sources})
  lissom_configure_internal(lissom_${isa})
  target_compile_definitions(lissom_${isa} PRIVATE LISSOM_ISA=${isa})
  target_compile_options(lissom_${isa} PRIVATE
    ${flags_${isa}} -fno-math-errno -ffp-contract=off $<$<NOT:$<CONFIG:Debug>>:-O2>)
  list(APPEND lissom_objects $<TARGET_OBJECTS:lissom_${isa}>)
endforeach()
target_sources(lissom PRIVATE ${lissom_objects})
list(APPEND lissom_objects $<TARGET_OBJECTS:lissom>)
