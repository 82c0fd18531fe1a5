// libferrule_cuda.so: the compiled kernels, and the fingerprint of the sources that the host must agree with.
  .section .rodata
  .globl ferrule_cuda_image, ferrule_cuda_interface
  .balign 64
ferrule_cuda_image:
  .incbin "kernels.fatbin"
ferrule_cuda_interface:
  .asciz FERRULE_CUDA_INTERFACE
  .section .note.GNU-stack, "", %progbits
