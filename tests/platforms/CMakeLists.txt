# What the tests in this folder run on another platform. Python stays on the host.

add_executable(platform_runner runner.cpp)
target_link_libraries(platform_runner PRIVATE ferrule)
target_compile_options(platform_runner PRIVATE -O0)
