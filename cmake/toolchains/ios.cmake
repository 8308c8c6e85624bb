# For the ios* presets, which set the SDK and one architecture: kernels are chosen by architecture.

find_program(LISSOM_XCRUN xcrun)
if(NOT LISSOM_XCRUN)
  message(FATAL_ERROR "Apple's SDK is missing: iOS is built on a Mac, with Xcode 16 or later installed.")
endif()
set(CMAKE_SYSTEM_NAME iOS)
set(CMAKE_SYSTEM_PROCESSOR ${CMAKE_OSX_ARCHITECTURES})
set(CMAKE_MACOSX_BUNDLE OFF) # lissom-run is a plain program, which `simctl spawn` runs
