# Builds inside ferrule's tree, or on its own against an installed ferrule.
cmake_minimum_required(VERSION 3.22)
project(vad LANGUAGES CXX)

if(NOT TARGET ferrule::ferrule)
  find_package(ferrule REQUIRED)
endif()
find_package(CLI11 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(audio REQUIRED IMPORTED_TARGET sndfile soxr)

add_executable(vad audio.cpp main.cpp segmenter.cpp silero.cpp)
target_link_libraries(vad PRIVATE ferrule::ferrule CLI11::CLI11 PkgConfig::audio)
