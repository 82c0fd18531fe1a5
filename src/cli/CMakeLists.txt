# The .npy reader stands alone, for the fuzzer. Whatever links it also links the engine, in either form.
add_library(ferrule_npy STATIC EXCLUDE_FROM_ALL npy/header.cpp npy/message.cpp npy/npy.cpp)
target_include_directories(ferrule_npy PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ferrule_npy PUBLIC fmt_library utf8proc_static)

if(NOT FERRULE_BUILD_TOOLS)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(ferrule_cli ${sources})
target_link_libraries(ferrule_cli PRIVATE ferrule_npy ferrule ferrule_os cli11_headers json_headers protozero_headers zip_library
                                          Threads::Threads)
if(MINGW)
  # The engine has inline copies of some functions of fmt, which do not give way to the library's there.
  target_link_options(ferrule_cli PRIVATE LINKER:--allow-multiple-definition)
endif()
# Optimising the argument parser and the JSON writer would more than double the time that these take to compile.
set_source_files_properties(bench.cpp check.cpp inspect.cpp main.cpp node_table.cpp wrap.cpp PROPERTIES COMPILE_OPTIONS -O0)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(ferrule_cli PROPERTIES OUTPUT_NAME ferrule
                      INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>/${bin_to_lib})
install(TARGETS ferrule_cli)

if(CMAKE_SYSTEM_NAME STREQUAL Linux AND NOT SKBUILD)
  add_library(ferrule_redirect MODULE ../os/redirect/auditor.c)
  set_target_properties(ferrule_redirect PROPERTIES OUTPUT_NAME redirect LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ferrule)
  add_dependencies(ferrule_cli ferrule_redirect)
  install(TARGETS ferrule_redirect LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ferrule)
endif()
