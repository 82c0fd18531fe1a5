# Tests of libonnxruntime. They are built with ONNX Runtime's own headers, as its users' programs are.

if(NOT EXISTS ${ORT_HEADERS}/onnxruntime_cxx_api.h)
  message(STATUS "Leaving out tests/ort: `make test` fetches the headers that they need")
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(nlohmann_json REQUIRED)

set(models ${CMAKE_CURRENT_BINARY_DIR}/models)
add_custom_command(OUTPUT ${models}/affine.onnx DEPENDS make_models.py
                   COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/make_models.py ${models})
add_custom_target(ort_test_models DEPENDS ${models}/affine.onnx)

function(ferrule_ort_test name)
  add_executable(${name}_tests ${ARGN})
  add_dependencies(${name}_tests ort_test_models)
  target_include_directories(${name}_tests PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/tests)
  target_include_directories(${name}_tests SYSTEM PRIVATE ${ORT_HEADERS})
  target_compile_definitions(${name}_tests PRIVATE MODELS="${models}")
  target_compile_options(${name}_tests PRIVATE -O0)
  target_link_libraries(${name}_tests PRIVATE GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name}_tests --gtest_brief=1)
endfunction()

ferrule_ort_test(ort config_test.cpp fork_test.cpp lifetime_test.cpp run_test.cpp session_test.cpp signature_test.cpp
                 table_test.cpp value_test.cpp)
target_link_libraries(ort_tests PRIVATE ferrule_ort nlohmann_json::nlohmann_json)

ferrule_ort_test(ort_thread thread_test.cpp)
target_link_libraries(ort_thread_tests PRIVATE ferrule_ort)

# These count allocations and make them fail, so they link the library's objects.
ferrule_ort_test(ort_memory allocations.cpp memory_test.cpp random_calls_test.cpp)
target_link_libraries(ort_memory_tests PRIVATE ferrule_ort_objects ferrule_engine)
target_link_options(ort_memory_tests PRIVATE LINKER:--wrap=mmap)
