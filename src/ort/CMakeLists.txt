# lib/ferrule/libonnxruntime.so.1: the engine behind ONNX Runtime's C ABI. It has a folder of its own, so that it stands
# in for ONNX Runtime only where a user asks.

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/exports\\.cpp$")
add_library(ferrule_ort_objects OBJECT ${sources})
target_include_directories(ferrule_ort_objects PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ferrule_ort_objects PRIVATE flatbuffers_headers json_headers protozero_headers)
# libferrule holds the other objects too, for the providers' libraries, but must not stand in for ONNX Runtime.
add_library(ferrule_ort_exports OBJECT exports.cpp)
target_link_libraries(ferrule_ort_exports PRIVATE ferrule_ort_objects)

add_library(ferrule_ort SHARED $<TARGET_OBJECTS:ferrule_ort_objects> $<TARGET_OBJECTS:ferrule_ort_exports>)
target_link_libraries(ferrule_ort PRIVATE ferrule_engine)
set_target_properties(ferrule_ort PROPERTIES OUTPUT_NAME onnxruntime SOVERSION 1
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ferrule)
install(TARGETS ferrule_ort LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/ferrule)

if(WIN32)
  target_sources(ferrule_ort PRIVATE onnxruntime.def)
  set_target_properties(ferrule_ort PROPERTIES PREFIX "")
  return()
elseif(APPLE)
  target_link_options(ferrule_ort PRIVATE LINKER:-exported_symbols_list,${CMAKE_CURRENT_SOURCE_DIR}/exports.txt)
  return()
endif()

# The names of its inner functions are a fifth of the file. The build tree keeps them, for profiles.
install(CODE "execute_process(COMMAND ${CMAKE_STRIP} --strip-unneeded
  \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_LIBDIR}/ferrule/$<TARGET_FILE_NAME:ferrule_ort>\")")

# A program names the exact release that it was linked to, as a version node. With an empty node for every release and
# the symbols in none of them, each such program loads, and one that is linked to this library runs on ONNX Runtime too.
set(nodes "FERRULE { local: _Z*; };\n")
foreach(minor RANGE 60)
  foreach(patch RANGE 9)
    string(APPEND nodes "VERS_1.${minor}.${patch} {};\n")
  endforeach()
endforeach()
set(version_script ${CMAKE_CURRENT_BINARY_DIR}/versions.map)
file(GENERATE OUTPUT ${version_script} CONTENT "${nodes}")
set_target_properties(ferrule_ort PROPERTIES LINK_DEPENDS ${version_script})

# nodelete: Go's client calls dlclose, while handles and threads may still be alive.
target_link_options(ferrule_ort PRIVATE LINKER:--version-script=${version_script} LINKER:--exclude-libs=ALL
                    LINKER:-z,nodelete)
if(NOT FERRULE_SANITIZE)
  # A host such as Node may have loaded an older C++ runtime already.
  target_link_options(ferrule_ort PRIVATE -static-libstdc++ -static-libgcc LINKER:-z,defs)
endif()
