# Each layer is an object library of every source under its folder, and uses only the layers that it names.
# Objects, not archives: a shared library must hold the whole public API, to which nothing in it refers.

add_library(ferrule_engine INTERFACE)

function(ferrule_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(ferrule_${name} OBJECT ${sources})
  target_include_directories(ferrule_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(ferrule_${name} PUBLIC ${ARGN})
  # CMake counts a precompiled header among the objects.
  set(objects "$<FILTER:$<TARGET_OBJECTS:ferrule_${name}>,EXCLUDE,cmake_pch>")
  target_link_libraries(ferrule_engine INTERFACE ferrule_${name} "${objects}")
endfunction()

# An archive, since the command and libonnxruntime use it beside the public API.
file(GLOB sources CONFIGURE_DEPENDS os/*.cpp)
add_library(ferrule_os STATIC ${sources})
target_include_directories(ferrule_os PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(ferrule_os PUBLIC $<$<NOT:$<PLATFORM_ID:Emscripten>>:Threads::Threads> ${CMAKE_DL_LIBS})
if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # See decode_path in os/windows.cpp.
  set(decoder _ZNKSt7codecvtIwciE5do_inERiPKcS3_RS3_PwS5_RS5_)
  target_compile_definitions(ferrule_os PRIVATE FERRULE_NARROW_PATH_DECODER="${decoder}")
  target_link_options(ferrule_os INTERFACE LINKER:--wrap=${decoder})
endif()

ferrule_layer(base ferrule_os fast_float_headers fmt_headers xxhash_headers)
ferrule_layer(graph ferrule_base)
ferrule_layer(ops ferrule_graph re2_library utf8proc_static jpeg_static png_static zlib_static)
ferrule_layer(onnx ferrule_ops flatbuffers_headers protozero_headers)
ferrule_layer(passes ferrule_ops)
ferrule_layer(placement ferrule_passes)
ferrule_layer(exec ferrule_ops)
ferrule_layer(kernels ferrule_base highway_headers)
ferrule_layer(cpu ferrule_exec ferrule_kernels ferrule_passes)
ferrule_layer(session ferrule_onnx ferrule_placement ferrule_cpu)

# The files that decide what a small build has. See base/parts.h.
string(REGEX REPLACE ".+" ",\\0," chosen "${FERRULE_OPERATORS}")
set_source_files_properties(
  cpu/backend.cpp cpu/machine.cpp cpu/operators/chain_writer.cpp cpu/operators/operators.cpp
  cpu/rewrites/canonical.cpp cpu/rewrites/float_products.cpp cpu/rewrites/layout.cpp cpu/steps/chain.cpp cpu/steps/fused_product.cpp
  cpu/steps/reduce.cpp cpu/steps/rescaling.cpp kernels/gemm.cpp kernels/products.cpp kernels/totals.cpp
  onnx/model_files.cpp ops/families.cpp ops/generate/fill.cpp ops/math/activation.cpp ops/math/arithmetic.cpp
  ops/math/cast.cpp ops/math/logic.cpp ops/math/unary.cpp ops/reduce/reduce.cpp ops/tensor/gather.cpp
  ops/tensor/pad.cpp passes/blocked_channels.cpp passes/halves.cpp passes/recognize.cpp session/compile.cpp
  session/variants.cpp
  PROPERTIES COMPILE_DEFINITIONS FERRULE_OPERATORS="${chosen}")

# Every weight is hashed, which would crawl in a build without optimisation.
set_source_files_properties(base/digest.cpp PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)
# These plain kernels have no tuned twin. At -O2, g++ vectorises no loop whose length it does not know.
set_source_files_properties(
  base/convert.cpp ops/contrib/gather_quantized.cpp ops/contrib/matrices.cpp ops/generate/fill.cpp ops/ml/features.cpp ops/nn/linear_attention.cpp ops/nn/rotary.cpp
  ops/nn/stateful.cpp ops/tensor/select.cpp ops/text/unicode.cpp
  PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fvect-cost-model=dynamic> SKIP_PRECOMPILE_HEADERS ON)
# Highway's small functions must be inlined, even in sanitizer builds, or the kernels crawl. Sums are rounded as written.
target_compile_options(ferrule_kernels PRIVATE -ffp-contract=off $<$<CONFIG:MinSizeRel>:-O2>)
# On x86, GCC interleaves independent chains of operations only when asked. See map_vectors.
set_source_files_properties(kernels/elementwise.cpp kernels/reductions.cpp kernels/rows.cpp kernels/transcendental.cpp
                            PROPERTIES COMPILE_OPTIONS
                            "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
# The kernels for all types are plain loops. They vectorise once a comparison or a root counts as having no side effects.
set(typed_kernels kernels/arithmetic.cpp kernels/casts.cpp kernels/ranking.cpp kernels/totals.cpp)
if(NOT FERRULE_SANITIZE)
  set_source_files_properties(${typed_kernels} PROPERTIES COMPILE_OPTIONS
                              "-ftree-vectorize;-fno-trapping-math;-fno-math-errno")
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64" AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # This pass starts all the loads of a step at once, and a tile's sums then spill.
  target_compile_options(ferrule_kernels PRIVATE -fno-schedule-insns)
endif()
if(FERRULE_SANITIZE)
  # With a check on every access, the unrolled tiles would take minutes to compile.
  target_compile_definitions(ferrule_kernels PRIVATE FERRULE_UNROLL=)
  target_compile_options(ferrule_kernels PRIVATE -O1)
  # Clang does not finish with these on top of AddressSanitizer. GCC's build covers undefined behaviour.
  target_compile_options(ferrule_kernels PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=undefined,fuzzer-no-link>)
endif()
target_compile_definitions(ferrule_session PRIVATE FERRULE_VERSION="${PROJECT_VERSION}")

# Otherwise a third of the build would go to parsing the standard library again for each file. The layers must have
# the same compiler options.
function(ferrule_share_precompiled_headers first)
  target_precompile_headers(ferrule_${first} PRIVATE <algorithm> <chrono> <cmath> <filesystem> <functional> <list> <map> <memory>
                            <mutex> <optional> <ranges> <span> <stop_token> <unordered_map> <variant> <vector>)
  foreach(layer IN LISTS ARGN)
    target_precompile_headers(ferrule_${layer} REUSE_FROM ferrule_${first})
  endforeach()
endfunction()

if(EMSCRIPTEN)
  return()
endif()

ferrule_layer(cuda ferrule_cpu ferrule_placement)
ferrule_layer(wrap ferrule_onnx ferrule_passes)
include(${PROJECT_SOURCE_DIR}/cmake/cuda_interface.cmake)
set_source_files_properties(cuda/gpu.cpp PROPERTIES COMPILE_DEFINITIONS FERRULE_CUDA_INTERFACE="${cuda_interface}")

add_subdirectory(ort)

# These only hand work on, so their size counts for more than their speed.
if(NOT FERRULE_SANITIZE)
  foreach(layer cuda ort_objects)
    target_compile_options(ferrule_${layer} PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
  endforeach()
endif()
ferrule_share_precompiled_headers(cuda ort_objects)
ferrule_share_precompiled_headers(base graph ops onnx passes placement exec cpu wrap session)

# All of the public C++ API, for a program that holds it itself.
add_library(ferrule_embedded INTERFACE)
target_link_libraries(ferrule_embedded INTERFACE ferrule_engine "$<FILTER:$<TARGET_OBJECTS:ferrule_ort_objects>,EXCLUDE,cmake_pch>")

# The public C++ API.
if(WIN32)
  # A DLL with MinGW's C++ interface would serve no other compiler, so there the command holds the engine itself.
  add_library(ferrule ALIAS ferrule_embedded)
else()
  # It is all in the layers, but CMake wants a library to have a source.
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(ferrule SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  add_library(ferrule::ferrule ALIAS ferrule)
  if(FERRULE_OPERATORS AND NOT FERRULE_BUILD_TOOLS)
    # Only what loads and runs models: no devices, and none of the functions behind the command's tools.
    set(tools "check|declines|difference|dot|inspect|needed_operators|node_list|picture|plain_nodes|value_file")
    foreach(layer base graph ops onnx passes placement exec kernels cpu session)
      target_link_libraries(ferrule PRIVATE "$<FILTER:$<TARGET_OBJECTS:ferrule_${layer}>,EXCLUDE,cmake_pch|session/(${tools})>")
    endforeach()
    target_link_libraries(ferrule PRIVATE ferrule_os re2_library utf8proc_static jpeg_static png_static zlib_static)
  else()
    target_link_libraries(ferrule PRIVATE ferrule_embedded)
  endif()
  if(FERRULE_STATIC_RUNTIME)
    target_link_options(ferrule PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/static_runtime.map)
  else()
    target_link_options(ferrule PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs=ALL>)
  endif()
  # The thread that frees idle memory may outlive the last session by a second.
  target_link_options(ferrule PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-znodelete>)
  target_include_directories(ferrule PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_features(ferrule PUBLIC cxx_std_20)
  set_target_properties(ferrule PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
endif()
