# libFuzzer targets. The fuzz preset builds them, with every layer instrumented.

add_executable(fuzz_model model.cpp)
target_link_libraries(fuzz_model PRIVATE ferrule_engine)
target_link_options(fuzz_model PRIVATE -fsanitize=fuzzer)

add_executable(fuzz_npy npy.cpp)
target_link_libraries(fuzz_npy PRIVATE ferrule_npy ferrule_base)
target_link_options(fuzz_npy PRIVATE -fsanitize=fuzzer)
