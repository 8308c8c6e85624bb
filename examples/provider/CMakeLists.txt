# A plug-in needs only Lissom's headers, or ONNX Runtime's, and links neither library.
cmake_minimum_required(VERSION 3.21)
project(example_provider LANGUAGES CXX)

find_package(Threads REQUIRED)
add_library(example_provider MODULE provider.cpp)
target_compile_features(example_provider PRIVATE cxx_std_20)
target_include_directories(example_provider PRIVATE ../../include)
target_link_libraries(example_provider PRIVATE Threads::Threads)
set_target_properties(example_provider PROPERTIES CXX_VISIBILITY_PRESET hidden)
