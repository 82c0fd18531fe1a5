# What the tests in this folder run under emulation. Their Python stays on the host.

add_executable(platform_runner EXCLUDE_FROM_ALL runner.cpp)
target_link_libraries(platform_runner PRIVATE ferrule)
target_compile_options(platform_runner PRIVATE -O0)

add_executable(platform_client EXCLUDE_FROM_ALL client.c)
target_include_directories(platform_client SYSTEM PRIVATE ${ORT_HEADERS})
target_link_libraries(platform_client PRIVATE ferrule_ort)

add_custom_target(platform_tests)
add_dependencies(platform_tests platform_runner platform_client ferrule_cli)

if(WIN32)
  target_link_options(platform_client PRIVATE -municode)
  # It passes by compiling: the wide paths are where ONNX Runtime has them.
  add_library(signature_test OBJECT EXCLUDE_FROM_ALL ../ort/signature_test.cpp)
  target_include_directories(signature_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(signature_test SYSTEM PRIVATE ${ORT_HEADERS})
  add_dependencies(platform_tests signature_test)
else()
  add_dependencies(platform_tests engine_tests)
endif()
