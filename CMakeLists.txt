cmake_minimum_required(VERSION 3.22)
project(ferrule VERSION 0.1.0 DESCRIPTION "An ONNX inference runtime" LANGUAGES C CXX)

option(FERRULE_BUILD_TOOLS "Build the ferrule command and the examples" ON)
option(FERRULE_BUILD_TESTS "Build the tests" OFF)
option(FERRULE_BUILD_BENCH "Build the benchmark's driver" OFF)
option(FERRULE_BUILD_JAVA "Build ferrule.jar, where there is a JDK" ON)
option(FERRULE_BUILD_PYTHON "Build the Python package" OFF)
set(FERRULE_SANITIZE "" CACHE STRING "A value for -fsanitize=, such as address,undefined")
set(FERRULE_NOTICES "" CACHE FILEPATH "The notices of the libraries that are linked in, to install")

include(GNUInstallDirs)
include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)

add_subdirectory(src)
add_subdirectory(src/cli)
if(NOT WIN32)
  include(cmake/install.cmake)
endif()

if(FERRULE_BUILD_TOOLS AND NOT SKBUILD AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(examples/hello)
  add_subdirectory(examples/vad)
endif()

if(FERRULE_BUILD_JAVA AND UNIX AND NOT SKBUILD AND NOT FERRULE_SANITIZE)
  add_subdirectory(java)
endif()

if(FERRULE_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(FERRULE_BUILD_BENCH)
  add_subdirectory(bench)
endif()

if(FERRULE_SANITIZE MATCHES fuzzer)
  add_subdirectory(fuzz)
endif()

if(FERRULE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
