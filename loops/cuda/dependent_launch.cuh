// With programmatic dependent launch (PDL), a kernel may start before the one ahead of it has ended. The JIT compiles
// this file before every kernel.

namespace ndg::core::scalar {

// A kernel that starts early may write nothing, and rely only on constants, until it has waited. All its blocks must
// wait, since the next kernel waits for this one alone.
NDG_INLINE void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

NDG_INLINE void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

// A kernel that has nothing to fetch early begins with this, and gains the time that its launch takes.
NDG_INLINE void take_turn() {
  wait_for_earlier_kernels();
  let_next_kernel_start();
}

}  // namespace ndg::core::scalar
