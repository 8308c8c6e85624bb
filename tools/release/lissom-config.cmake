# find_package(lissom): the C++ API, as lissom::lissom. It was compiled against LLVM's C++ library, so it
# serves programs built with `zig c++`, or with `clang++ -stdlib=libc++` of that LLVM version or later.

if(NOT TARGET lissom::lissom)
  find_package(Threads REQUIRED)
  get_filename_component(_lissom_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(lissom::lissom STATIC IMPORTED)
  set_target_properties(lissom::lissom PROPERTIES
    IMPORTED_LOCATION "${_lissom_root}/lib/liblissom.a"
    INTERFACE_COMPILE_FEATURES cxx_std_20
    INTERFACE_INCLUDE_DIRECTORIES "${_lissom_root}/include"
    INTERFACE_LINK_LIBRARIES "Threads::Threads;${CMAKE_DL_LIBS}")
  unset(_lissom_root)
endif()
