# The programs that `python -m bench` starts. The driver links no runtime: it loads one by its path.

add_executable(bench_driver driver.cpp)
target_include_directories(bench_driver PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(bench_driver PRIVATE ${CMAKE_DL_LIBS} Threads::Threads)

# It chooses its instruction set as the kernels do.
add_executable(bench_peak peak.cpp)
target_include_directories(bench_peak PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(bench_peak PRIVATE ferrule_kernels ferrule_base)

# A row for each product kernel, on the models of their tests.
set(support ${PROJECT_SOURCE_DIR}/tests/support)
add_executable(bench_product_kernels product_kernels.cpp ${support}/product_case.cpp ${support}/test_model.cpp)
target_include_directories(bench_product_kernels PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(bench_product_kernels PRIVATE ferrule_engine)
