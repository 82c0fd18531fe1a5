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

# A library that is linked statically, for the same reason.
function(ferrule_find_archive target header archive package)
  ferrule_find_headers(${target} ${header} ${package})
  find_library(${target}_ARCHIVE ${archive})
  if(NOT ${target}_ARCHIVE)
    message(FATAL_ERROR "Cannot find ${archive}. On Debian and Ubuntu, install the package ${package}.")
  endif()
  set(path ${${target}_ARCHIVE})
  if("RENAME_STDERR" IN_LIST ARGN)
    # Debian compiles this archive for programs, and its way of reaching the C library's `stderr` cannot go into a
    # shared library. A copy refers to a variable in src/ops/decode/image_decoder.cpp instead.
    set(path ${PROJECT_BINARY_DIR}/${archive})
    execute_process(COMMAND ${CMAKE_OBJCOPY} --redefine-sym stderr=ferrule_codec_stderr ${${target}_ARCHIVE} ${path}.new
                    COMMAND_ERROR_IS_FATAL ANY)
    configure_file(${path}.new ${path} COPYONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${${target}_ARCHIVE})
  endif()
  target_link_libraries(${target} INTERFACE ${path})
endfunction()

ferrule_find_archive(pcre2_static pcre2.h libpcre2-8.a libpcre2-dev)
ferrule_find_archive(utf8proc_static utf8proc.h libutf8proc.a libutf8proc-dev)
ferrule_find_archive(jpeg_static jpeglib.h libjpeg.a libjpeg-dev RENAME_STDERR)
ferrule_find_archive(png_static png.h libpng16.a libpng-dev RENAME_STDERR)
ferrule_find_archive(zlib_static zlib.h libz.a zlib1g-dev)

find_package(Threads REQUIRED)

# The folders that use these find them for themselves, with messages that would not say what to install.
ferrule_find_headers(json_headers nlohmann/json.hpp nlohmann-json3-dev)
if(FERRULE_BUILD_TOOLS)
  ferrule_find_headers(cli11_headers CLI/CLI.hpp libcli11-dev)
  ferrule_find_headers(zip_headers zip.h libzip-dev)
endif()
find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
  message(FATAL_ERROR "Cannot find pkg-config. On Debian and Ubuntu, install the package pkgconf.")
endif()
