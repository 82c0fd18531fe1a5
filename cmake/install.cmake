# The C++ library, its headers and its CMake package. Nothing installed names the prefix, so the tree can be moved.

include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ferrule)
install(TARGETS ferrule EXPORT ferrule)
install(DIRECTORY include/ferrule TYPE INCLUDE)
install(EXPORT ferrule NAMESPACE ferrule:: FILE ferruleConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(ferruleConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ferruleConfigVersion.cmake DESTINATION ${package_folder})
