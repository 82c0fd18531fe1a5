# Tests of libonnxruntime. They are built with ONNX Runtime's own headers, as its users' programs are.

find_package(Python REQUIRED COMPONENTS Interpreter)

set(models ${CMAKE_CURRENT_BINARY_DIR}/models)
add_custom_command(OUTPUT ${models}/affine.onnx DEPENDS make_models.py
                   COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/make_models.py ${models})
add_custom_target(ort_test_models DEPENDS ${models}/affine.onnx)
# Python's tests read them even without the headers. Other builds may lack the packages that make them.
if(FERRULE_BUILD_PYTHON)
  set_target_properties(ort_test_models PROPERTIES EXCLUDE_FROM_ALL OFF)
endif()

if(NOT EXISTS ${ORT_HEADERS}/onnxruntime_cxx_api.h)
  message(STATUS "Leaving out tests/ort: `make conda-tools` fetches the headers that they need")
  return()
endif()

find_package(nlohmann_json REQUIRED)

# Libraries of custom operators and of a provider, which other languages' tests load too.
foreach(name operators plugin)
  add_library(test_${name} MODULE libraries/${name}.cpp)
  target_include_directories(test_${name} SYSTEM PRIVATE ${ORT_HEADERS})
  target_compile_options(test_${name} PRIVATE -O0)
  set_target_properties(test_${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(ort_test_models test_${name})
endforeach()
add_executable(c_runner libraries/runner.c)
target_include_directories(c_runner SYSTEM PRIVATE ${ORT_HEADERS})
target_link_libraries(c_runner PRIVATE ${CMAKE_DL_LIBS})

function(ferrule_ort_test name)
  add_executable(${name}_tests ${ARGN})
  add_dependencies(${name}_tests ort_test_models)
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_include_directories(${name}_tests SYSTEM PRIVATE ${ORT_HEADERS})
  target_compile_definitions(${name}_tests PRIVATE MODELS="${models}" OPERATOR_LIBRARY="$<TARGET_FILE:test_operators>"
                                                   PLUGIN_LIBRARY="$<TARGET_FILE:test_plugin>")
  target_compile_options(${name}_tests PRIVATE -O0)
  target_link_libraries(${name}_tests PRIVATE GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1)
endfunction()

ferrule_ort_test(ort config_test.cpp custom_test.cpp editor_test.cpp fork_test.cpp lifetime_test.cpp provider_test.cpp
                 run_test.cpp session_test.cpp signature_test.cpp table_test.cpp value_test.cpp)
target_link_libraries(ort_tests PRIVATE ferrule_ort nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
target_precompile_headers(ort_tests PRIVATE <gmock/gmock.h> <onnxruntime_cxx_api.h> <filesystem> <thread>)

ferrule_ort_test(ort_thread thread_test.cpp)
target_link_libraries(ort_thread_tests PRIVATE ferrule_ort)

# These count allocations and make them fail, so they link the library's objects.
ferrule_ort_test(ort_memory allocations.cpp memory_test.cpp random_calls_test.cpp)
target_link_libraries(ort_memory_tests PRIVATE ferrule_ort_objects ferrule_ort_exports ferrule_engine)
target_link_options(ort_memory_tests PRIVATE LINKER:--wrap=mmap)

# It needs a GPU or the stand-in, so tests/cuda runs it.
ferrule_ort_test(cuda ../cuda/c_interface_test.cpp)
target_link_libraries(cuda_tests PRIVATE ferrule_ort)
set_tests_properties(cuda PROPERTIES DISABLED ON)
