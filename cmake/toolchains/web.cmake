# WebAssembly, with the Emscripten that `make web` fetches. The libraries come from CMAKE_FIND_ROOT_PATH.

file(GLOB emscripten ${CMAKE_CURRENT_LIST_DIR}/../../build/emscripten/lib/emscripten-*)
include(${emscripten}/cmake/Modules/Platform/Emscripten.cmake)

# Objects that are compiled for threads serve the modules without them too.
set(CMAKE_C_FLAGS_INIT "-pthread -msimd128 -fwasm-exceptions -sSUPPORT_LONGJMP=wasm")
# Before its release 20, libc++ counts std::stop_token as experimental.
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -D_LIBCPP_ENABLE_EXPERIMENTAL")
list(APPEND CMAKE_SYSTEM_PREFIX_PATH /usr)
