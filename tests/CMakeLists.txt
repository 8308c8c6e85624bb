# One GoogleTest program for each folder here that has *_test.cpp files: kernels_test, base_test, ...

find_package(GTest REQUIRED)

file(GLOB folders CONFIGURE_DEPENDS LIST_DIRECTORIES true RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *)
foreach(folder IN LISTS folders)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*_test.cpp)
  if(sources)
    add_executable(${folder}_test ${sources})
    lissom_configure_internal(${folder}_test)
    lissom_compile_by_folder(${folder}_test)
    target_include_directories(${folder}_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
    target_compile_options(${folder}_test PRIVATE -O1)
    target_link_libraries(${folder}_test PRIVATE lissom::lissom GTest::gtest_main)
    add_test(NAME ${folder} COMMAND ${folder}_test --gtest_brief=1)
  endif()
endforeach()

target_compile_definitions(api_test PRIVATE LISSOM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# The example is compiled here so that it meets the same warnings and linters as the rest.
add_executable(classify ${PROJECT_SOURCE_DIR}/examples/cpp/classify.cpp)
lissom_configure(classify)
target_link_libraries(classify PRIVATE lissom::lissom)

# So is the example of a provider's plug-in, which tests/providers loads.
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/provider ${PROJECT_BINARY_DIR}/examples/provider)
lissom_configure(example_provider)
target_compile_options(example_provider PRIVATE -O1)

# For tests/reliability. It replaces the allocator, as a sanitizer does.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  add_executable(fail_allocations reliability/fail_allocations.cpp)
  lissom_configure_internal(fail_allocations)
  target_compile_options(fail_allocations PRIVATE -O1)
  target_link_libraries(fail_allocations PRIVATE lissom::ort)
  target_link_options(fail_allocations PRIVATE
    LINKER:--wrap=malloc,--wrap=free,--wrap=posix_memalign,--wrap=mmap64,--wrap=munmap)
endif()
