# Builds inside ferrule's tree, or on its own against an installed ferrule.
cmake_minimum_required(VERSION 3.22)
project(hello LANGUAGES CXX)

if(NOT TARGET ferrule::ferrule)
  find_package(ferrule REQUIRED)
endif()

add_executable(hello hello.cpp)
target_link_libraries(hello PRIVATE ferrule::ferrule)
