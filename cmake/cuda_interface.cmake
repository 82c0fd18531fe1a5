# The engine and the library of CUDA kernels are built apart. Each holds this fingerprint of what they must agree on.

set(cuda_interface_files cuda/kernels/arguments.h cuda/kernels/kernels.inc kernels/elementwise.h kernels/maps.h)
list(TRANSFORM cuda_interface_files PREPEND ${CMAKE_CURRENT_LIST_DIR}/../src/)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cuda_interface_files})
set(cuda_interface "")
foreach(file IN LISTS cuda_interface_files)
  file(SHA256 ${file} digest)
  string(SHA256 cuda_interface "${cuda_interface}${digest}")
endforeach()
