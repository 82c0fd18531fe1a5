find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(unicode REQUIRED IMPORTED_TARGET libutf8proc)

# The .npy reader stands alone, for the fuzzer. Whatever links it also links the engine, in either form.
add_library(ferrule_npy STATIC EXCLUDE_FROM_ALL npy/header.cpp npy/message.cpp npy/npy.cpp)
target_include_directories(ferrule_npy PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ferrule_npy PUBLIC fmt::fmt PkgConfig::unicode)

if(NOT FERRULE_BUILD_TOOLS)
  return()
endif()

find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
# Debian's CMake package of libzip does not load without libzip's programs.
pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ferrule_cli ${sources})
target_link_libraries(ferrule_cli PRIVATE ferrule_npy ferrule CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::zip
                                          protozero_headers Threads::Threads)
# Optimising the argument parser and the JSON writer would more than double the time that these take to compile.
set_source_files_properties(bench.cpp inspect.cpp main.cpp PROPERTIES COMPILE_OPTIONS -O0)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(ferrule_cli PROPERTIES OUTPUT_NAME ferrule INSTALL_RPATH $ORIGIN/${bin_to_lib})
install(TARGETS ferrule_cli)
