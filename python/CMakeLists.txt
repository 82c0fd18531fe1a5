# The Python package. In a build tree, the target ferrule_python makes it importable from <build>/python.

if(NOT Python_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
endif()
if(Python_EXECUTABLE)
  find_package(Python 3.10 COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT} NumPy)
endif()
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind CONFIG QUIET NO_CMAKE_FIND_ROOT_PATH)
endif()
if(NOT nanobind_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "Cannot find Python's headers, NumPy or nanobind. On Debian and Ubuntu, install python3-dev.")
  endif()
  message(STATUS "Leaving out the Python package: build/venv or Python_EXECUTABLE must have NumPy and nanobind")
  return()
endif()

set(package ${PROJECT_BINARY_DIR}/python/ferrule)

nanobind_add_module(ferrule_python NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP PROTECT_STACK STABLE_ABI
                    src/adapters.cpp src/compiler.cpp src/devices.cpp src/environment.cpp src/gil.cpp src/module.cpp
                    src/options.cpp src/runs.cpp src/sessions.cpp src/values.cpp)
get_target_property(nanobind_library ferrule_python LINK_LIBRARIES)
target_compile_options(${nanobind_library} PRIVATE -Wno-shadow)
target_link_libraries(ferrule_python PRIVATE ferrule_ort_objects ferrule_ort_exports ferrule_engine Python::NumPy)
# The module exports ONNX Runtime's C ABI too, so that native code in the process can share its environment and its
# weights. Nothing else is exported, so it cannot clash with a libferrule.so.
target_link_options(ferrule_python PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/src/exports.map)
set_target_properties(ferrule_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})

# onnxruntime-genai opens capi/libonnxruntime.so* in the package that stands for ONNX Runtime. A wheel cannot hold a link,
# so this is an empty library that needs the module, whose symbols are then found through it.
file(CONFIGURE OUTPUT empty.c CONTENT "")
add_library(ferrule_python_abi MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
add_dependencies(ferrule_python_abi ferrule_python)
target_link_options(ferrule_python_abi PRIVATE -L${package} LINKER:--no-as-needed -l:$<TARGET_FILE_NAME:ferrule_python>)
set_target_properties(ferrule_python_abi PROPERTIES OUTPUT_NAME onnxruntime LIBRARY_OUTPUT_DIRECTORY ${package}/_abi/capi
                                                    INSTALL_RPATH $ORIGIN/../.. BUILD_WITH_INSTALL_RPATH ON)

if(SKBUILD)
  ferrule_add_notice(nanobind ${nanobind_ROOT}/../../nanobind-*.dist-info/licenses/LICENSE)
  ferrule_add_notice(robin-map ${nanobind_ROOT}/../ext/robin_map/include/tsl/robin_map.h UNTIL "#ifndef")
  set(numpy_info ${Python_NumPy_INCLUDE_DIRS}/../../../numpy-*.dist-info)
  ferrule_add_notice("NumPy's headers" ${numpy_info}/licenses/LICENSE.txt ${numpy_info}/LICENSE.txt UNTIL "\n----")
  install(FILES ${notices} DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
  install(TARGETS ferrule_python LIBRARY DESTINATION ferrule COMPONENT python)
  install(TARGETS ferrule_python_abi LIBRARY DESTINATION ferrule/_abi/capi COMPONENT python)
  # A wheel has no place for libferrule.so, so there the command holds the engine itself.
  get_target_property(command_libraries ferrule_cli LINK_LIBRARIES)
  list(TRANSFORM command_libraries REPLACE "^ferrule$" ferrule_embedded)
  set_target_properties(ferrule_cli PROPERTIES LINK_LIBRARIES "${command_libraries}" INSTALL_RPATH "")
  install(TARGETS ferrule_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT python)
else()
  # Links, so that an edit to a Python file needs no build.
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/ferrule ferrule/*)
  list(REMOVE_ITEM entries __pycache__)
  file(MAKE_DIRECTORY ${package})
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/ferrule/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
endif()
