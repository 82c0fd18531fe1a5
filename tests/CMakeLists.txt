set(ORT_HEADERS ${PROJECT_SOURCE_DIR}/build/ort-headers CACHE PATH "The folder that has onnxruntime_cxx_api.h")

if(FERRULE_BUILD_TOOLS)
  add_subdirectory(platforms)
endif()
if(WIN32)
  return()
endif()

find_package(GTest REQUIRED)

# What the engine's tests and the graph fuzzer share.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp engine/random/*.cpp)
list(FILTER support_sources EXCLUDE REGEX "_test\\.cpp$")
add_library(test_support STATIC ${support_sources})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC ferrule_base protozero_headers)
target_compile_options(test_support PRIVATE -O0)
if(FERRULE_SANITIZE MATCHES address AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Recipes throw from inside conditional expressions, and g++ 12 then reports their temporaries as out of scope.
  target_compile_options(test_support PRIVATE -fno-sanitize-address-use-after-scope)
endif()

add_executable(fuzz_runner fuzz/judge.cpp fuzz/noise.cpp fuzz/runner.cpp)
target_link_libraries(fuzz_runner PRIVATE test_support ferrule_engine)
target_compile_options(fuzz_runner PRIVATE -O0)

# Tests of the layers and of the C++ API. They link the engine's objects, so they can reach its inner parts.
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS engine/*.cpp)
list(REMOVE_ITEM engine_sources ${support_sources})
add_executable(engine_tests ${engine_sources})
target_link_libraries(engine_tests PRIVATE test_support ferrule_engine GTest::gmock_main)
# Optimising test code costs more build time than it saves.
target_compile_options(engine_tests PRIVATE -O0)
target_precompile_headers(engine_tests PRIVATE <gmock/gmock.h> <filesystem> <random> <ranges> <span> <stop_token>)
add_test(NAME engine COMMAND engine_tests --gtest_brief=1)

# Apart, so that ThreadSanitizer's build need not compile the others.
add_executable(thread_tests threads/serving_test.cpp threads/threads_test.cpp support/test_model.cpp)
target_include_directories(thread_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(thread_tests PRIVATE ferrule_engine GTest::gtest_main)
target_compile_options(thread_tests PRIVATE -O0)
add_test(NAME threads COMMAND thread_tests --gtest_brief=1)

# The pool alone, which ThreadSanitizer's build compiles in a minute.
set(pool_sources job.cpp run_gate.cpp thread_pool.cpp)
list(TRANSFORM pool_sources PREPEND ${PROJECT_SOURCE_DIR}/src/exec/)
add_executable(pool_tests threads/pool_test.cpp ${pool_sources})
target_link_libraries(pool_tests PRIVATE ferrule_base GTest::gtest_main)
target_compile_options(pool_tests PRIVATE -O0)
add_test(NAME thread_pool COMMAND pool_tests --gtest_brief=1)

add_executable(example_tests examples/segmenter_test.cpp ${PROJECT_SOURCE_DIR}/examples/vad/segmenter.cpp)
target_include_directories(example_tests PRIVATE ${PROJECT_SOURCE_DIR}/examples/vad)
target_link_libraries(example_tests PRIVATE GTest::gtest_main)
target_compile_options(example_tests PRIVATE -O0)
add_test(NAME examples COMMAND example_tests --gtest_brief=1)

# The target operator_docs writes docs/operators.md, and a test checks that it is current.
add_executable(operator_page docs/operator_page.cpp)
target_link_libraries(operator_page PRIVATE ferrule_engine)
set(operator_page_path ${PROJECT_SOURCE_DIR}/docs/operators.md)
add_custom_target(operator_docs COMMAND operator_page > ${operator_page_path})
add_test(NAME operator_docs COMMAND sh -c "\"$0\" | diff \"$1\" -" $<TARGET_FILE:operator_page> ${operator_page_path})

# The sanitizers have an operator new of their own.
if(NOT FERRULE_SANITIZE)
  add_executable(allocation_tests allocation/steady_test.cpp)
  target_link_libraries(allocation_tests PRIVATE ferrule GTest::gtest_main)
  target_compile_options(allocation_tests PRIVATE -O0)
  add_test(NAME allocation COMMAND allocation_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()

add_subdirectory(ort)
