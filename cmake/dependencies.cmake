# What the libraries need. Only headers are used of these six, so the shipped files do not depend on them.

function(ferrule_find_headers target header package)
  find_path(${target}_INCLUDE_DIR ${header})
  if(NOT ${target}_INCLUDE_DIR)
    message(FATAL_ERROR "Cannot find <${header}>. On Debian and Ubuntu, install the package ${package}.")
  endif()
  add_library(${target} INTERFACE)
  if(NOT target STREQUAL fmt_library)
    # libjpeg-dev only points to the real package.
    string(REPLACE libjpeg-dev libjpeg*-turbo*-dev real ${package})
    string(REGEX REPLACE "^lib|-dev$" "" name ${package})
    ferrule_add_notice(${package} /usr/share/doc/${real}/copyright /usr/share/licenses/*${name}*/*)
  endif()
  target_include_directories(${target} SYSTEM INTERFACE ${${target}_INCLUDE_DIR})
endfunction()

ferrule_find_headers(fast_float_headers fast_float/fast_float.h libfast-float-dev)
ferrule_find_headers(flatbuffers_headers flatbuffers/flatbuffers.h libflatbuffers-dev)
ferrule_find_headers(fmt_headers fmt/core.h libfmt-dev)
ferrule_find_headers(highway_headers hwy/highway.h libhwy-dev)
ferrule_find_headers(protozero_headers protozero/pbf_reader.hpp libprotozero-dev)
ferrule_find_headers(xxhash_headers xxhash.h libxxhash-dev)

# Those of the engine are named as archives, and so linked statically, for the same reason.
function(ferrule_find_library target header archive package)
  ferrule_find_headers(${target} ${header} ${package})
  find_library(${target}_ARCHIVE ${archive})
  if(NOT ${target}_ARCHIVE)
    message(FATAL_ERROR "Cannot find ${archive}. On Debian and Ubuntu, install the package ${package}.")
  endif()
  set(path ${${target}_ARCHIVE})
  if("RENAME_STDERR" IN_LIST ARGN AND CMAKE_SYSTEM_NAME STREQUAL Linux)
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

include(${CMAKE_CURRENT_LIST_DIR}/re2.cmake)
ferrule_find_library(re2_library re2/re2.h libre2.a libre2-dev)
ferrule_find_library(utf8proc_static utf8proc.h libutf8proc.a libutf8proc-dev)
ferrule_find_library(jpeg_static jpeglib.h libjpeg.a libjpeg-dev RENAME_STDERR)
ferrule_find_library(png_static png.h libpng16.a libpng-dev RENAME_STDERR)
ferrule_find_library(zlib_static zlib.h libz.a zlib1g-dev)

find_package(Threads REQUIRED)

ferrule_find_headers(json_headers nlohmann/json.hpp nlohmann-json3-dev)

# The command's own. Debian has only shared forms of fmt and libzip; scripts/fetch_libraries.sh builds static ones.
if(NOT EMSCRIPTEN)
  ferrule_find_library(fmt_library fmt/core.h fmt libfmt-dev)
endif()
if(FERRULE_BUILD_TOOLS)
  ferrule_find_headers(cli11_headers CLI/CLI.hpp libcli11-dev)
  ferrule_find_library(zip_library zip.h zip libzip-dev)
  target_link_libraries(zip_library INTERFACE zlib_static)
endif()

if(WIN32)
  ferrule_add_notice(mingw-w64 /usr/share/doc/mingw-w64-common/copyright)
  target_compile_definitions(utf8proc_static INTERFACE UTF8PROC_STATIC)
  if(FERRULE_BUILD_TOOLS)
    target_compile_definitions(zip_library INTERFACE ZIP_STATIC)
  endif()
endif()
if(FERRULE_ZIG_FOLDER)
  ferrule_add_notice(libc++ ${FERRULE_ZIG_FOLDER}/lib/libcxx/LICENSE.TXT)
  ferrule_add_notice("Zig's compiler runtime" ${FERRULE_ZIG_FOLDER}/LICENSE)
endif()
