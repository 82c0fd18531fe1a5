# The C++ library, its headers and its CMake and pkg-config files. None names the prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ferrule)
install(TARGETS ferrule EXPORT ferrule)
install(DIRECTORY include/ferrule TYPE INCLUDE)
install(EXPORT ferrule NAMESPACE ferrule:: FILE ferruleConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ferruleConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ferruleConfigVersion.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ferrule.pc.in ferrule.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ferrule.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
