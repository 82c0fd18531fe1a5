# Chooses the file that RE2 is linked from. Debian compiles its libre2.a for programs, so that it cannot go into a
# shared library. It is then built from Debian's source package, once for all presets. Where that is not possible, as
# without a network, the system's shared RE2 serves.

if(EXISTS "${re2_library_ARCHIVE}" OR CMAKE_CROSSCOMPILING OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()

# Takes the archive if all of it can go into a shared library that needs no other.
function(ferrule_try_re2 archive)
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} -shared -pthread -o ${PROJECT_BINARY_DIR}/re2_probe.so -Wl,--no-undefined
                          -Wl,--whole-archive ${archive} -Wl,--no-whole-archive
                  RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  file(REMOVE ${PROJECT_BINARY_DIR}/re2_probe.so)
  if(status EQUAL 0)
    set(re2_library_ARCHIVE ${archive} CACHE FILEPATH "RE2's library" FORCE)
  endif()
endfunction()

unset(re2_library_ARCHIVE CACHE)
find_library(re2_system_archive libre2.a NO_CACHE)
ferrule_try_re2(${re2_system_archive})

if(NOT re2_library_ARCHIVE)
  set(folder ${PROJECT_SOURCE_DIR}/build/libraries/re2)
  # Presets may be configured side by side.
  file(LOCK ${folder}.lock GUARD FILE RESULT_VARIABLE ignored)
  if(NOT EXISTS ${folder}/usr/lib/libre2.a)
    message(STATUS "Building RE2 from its source package, in ${folder}")
    execute_process(COMMAND sh ${PROJECT_SOURCE_DIR}/scripts/fetch_libraries.sh re2 ${folder} OUTPUT_QUIET)
  endif()
  ferrule_try_re2(${folder}/usr/lib/libre2.a)
endif()

if(NOT re2_library_ARCHIVE)
  find_library(re2_library_ARCHIVE libre2.so)
  if(re2_library_ARCHIVE)
    message(WARNING "There is no static RE2 to link, so what is built here will need ${re2_library_ARCHIVE} to run. "
                    "To try again, configure with -Ure2_library_ARCHIVE.")
  endif()
endif()
