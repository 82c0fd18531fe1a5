# What the libraries need. Only headers are used of these three, so the shipped files do not depend on them.

function(ferrule_find_headers target header package)
  find_path(${target}_INCLUDE_DIR ${header})
  if(NOT ${target}_INCLUDE_DIR)
    message(FATAL_ERROR "Cannot find <${header}>. On Debian and Ubuntu, install the package ${package}.")
  endif()
  add_library(${target} INTERFACE)
  target_include_directories(${target} SYSTEM INTERFACE ${${target}_INCLUDE_DIR})
endfunction()

ferrule_find_headers(fmt_headers fmt/core.h libfmt-dev)
ferrule_find_headers(highway_headers hwy/highway.h libhwy-dev)
ferrule_find_headers(protozero_headers protozero/pbf_reader.hpp libprotozero-dev)

find_package(Threads REQUIRED)
