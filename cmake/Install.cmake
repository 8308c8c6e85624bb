# `cmake --install`: the library, its headers, and the files behind find_package(lissom).

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lissom)
get_target_property(engine lissom::lissom ALIASED_TARGET)
install(TARGETS ${engine} EXPORT lissom)
install(DIRECTORY include/lissom DESTINATION include)
install(EXPORT lissom NAMESPACE lissom:: FILE lissom-targets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(lissom-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/lissom-config.cmake ${PROJECT_BINARY_DIR}/lissom-config-version.cmake
  DESTINATION ${package_folder})
