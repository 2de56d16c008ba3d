// A user's kernel sees only dense arrays in C order, on a device for which it has code.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

struct UserKernel {
  using Function = std::function<void(const Operands&, const Call&)>;

  ShapeFunction infer;
  Function cpu;
  // With neither of these it is host work.
  Function cuda{};
  std::string cuda_source{};
};

KernelBody kernel_body(UserKernel kernel);

// Compiles and launches `source`, which defines `__device__ void run(const Call& call, long index)`.
void run_cuda_source(const std::string& source, const Operands& operands, const Call& call);

}  // namespace ndg::core
