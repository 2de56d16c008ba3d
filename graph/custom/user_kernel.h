// A user's kernel sees only dense arrays in C order, on a device for which it has code.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

struct UserKernel {
  using Function = std::function<void(const Operands&, const Call&)>;

  ShapeFunction infer;
  Function cpu;
  // With neither of these, the op runs on the host.
  Function cuda{};
  std::string cuda_source{};
};

KernelBody kernel_body(UserKernel kernel);

}  // namespace ndg::core
