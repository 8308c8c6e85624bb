# For the android-* presets: the NDK's own toolchain file, or an error that says how to get it.

set(ndk_toolchain "$ENV{ANDROID_NDK_HOME}/build/cmake/android.toolchain.cmake")
if(NOT EXISTS "${ndk_toolchain}")
  message(FATAL_ERROR "The Android NDK is missing: install r27 or later, and set ANDROID_NDK_HOME to its folder.")
endif()
include("${ndk_toolchain}")
