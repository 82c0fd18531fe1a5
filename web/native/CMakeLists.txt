# The WebAssembly modules: with and without relaxed SIMD, and with and without threads. A page loads one of them.

if(FERRULE_OPERATORS)
  set(link_optimization -Oz)
  foreach(layer base graph ops onnx passes placement exec cpu session)
    target_compile_options(ferrule_${layer} PRIVATE -Oz -flto)
  endforeach()
else()
  # Browsers compile a function when it is first called, so merging the rarely called ones delays the first result.
  set(link_optimization -O2 -sBINARYEN_EXTRA_PASSES=--one-caller-inline-max-function-size=40)
  # The time goes to the kernels and to the loops around them.
  foreach(layer base graph ops onnx passes placement session)
    target_compile_options(ferrule_${layer} PRIVATE -Os)
  endforeach()
endif()
ferrule_share_precompiled_headers(base graph ops onnx passes placement session)
ferrule_share_precompiled_headers(exec cpu)

get_target_property(kernel_sources ferrule_kernels SOURCES)
add_library(ferrule_relaxed_kernels OBJECT ${kernel_sources})
target_link_libraries(ferrule_relaxed_kernels PRIVATE ferrule_base highway_headers)
# A source's own definitions count only in the folder that gave them.
foreach(source IN LISTS kernel_sources)
  get_source_file_property(definitions ${source} TARGET_DIRECTORY ferrule_kernels COMPILE_DEFINITIONS)
  if(definitions)
    set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS ${definitions})
  endif()
endforeach()
target_compile_options(ferrule_relaxed_kernels PRIVATE $<TARGET_PROPERTY:ferrule_kernels,COMPILE_OPTIONS> -mrelaxed-simd
                       -include ${CMAKE_CURRENT_SOURCE_DIR}/relaxed_simd.h)

add_library(ferrule_web_module OBJECT module.cpp)
target_link_libraries(ferrule_web_module PRIVATE ferrule_session)
target_compile_options(ferrule_web_module PRIVATE -Oz)

# The tool chain's flags would give every module threads.
string(REPLACE "<FLAGS>" "" CMAKE_CXX_LINK_EXECUTABLE "${CMAKE_CXX_LINK_EXECUTABLE}")

function(ferrule_web_module name kernels)
  add_executable(${name})
  foreach(layer base graph ops onnx passes placement exec ${kernels} cpu session web_module)
    target_sources(${name} PRIVATE "$<FILTER:$<TARGET_OBJECTS:ferrule_${layer}>,EXCLUDE,cmake_pch>")
  endforeach()
  target_link_libraries(${name} PRIVATE ferrule_os re2_library utf8proc_static jpeg_static png_static zlib_static)
  set_target_properties(${name} PROPERTIES SUFFIX .mjs LINKER_LANGUAGE CXX RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/modules)
  target_link_options(${name} PRIVATE ${link_optimization} -msimd128 -fwasm-exceptions -sSUPPORT_LONGJMP=wasm --no-entry -sFILESYSTEM=0
                      -sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=4GB -sSTACK_SIZE=1MB -sEXPORTED_RUNTIME_METHODS=wasmMemory
                      -sDYNAMIC_EXECUTION=0 ${ARGN})
endfunction()

set(threads -pthread -sPTHREAD_POOL_SIZE=Module.workers -sDEFAULT_PTHREAD_STACK_SIZE=1MB -Wno-pthreads-mem-growth)
ferrule_web_module(ferrule-simd kernels)
ferrule_web_module(ferrule-simd-threads kernels ${threads})
ferrule_web_module(ferrule-relaxed relaxed_kernels -mrelaxed-simd)
ferrule_web_module(ferrule-relaxed-threads relaxed_kernels -mrelaxed-simd ${threads})

ferrule_add_notice(Emscripten ${EMSCRIPTEN_ROOT_PATH}/LICENSE)
ferrule_add_notice(musl ${EMSCRIPTEN_ROOT_PATH}/system/lib/libc/musl/COPYRIGHT)
ferrule_add_notice(libc++ ${EMSCRIPTEN_ROOT_PATH}/system/lib/libcxx/LICENSE.TXT)
