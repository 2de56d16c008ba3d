#include "graph/custom/user_kernel.h"

#include <deque>

#include "graph/backends/backend.h"

namespace ndg::core {
namespace {

void run(const UserKernel& kernel, const Operands& given, const Call& call) {
  std::deque<DenseInput> dense;
  Operands operands = given;
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    View& input = operands.inputs[i];
    if (call.has_input(i)) input = dense.emplace_back(operands.device, input, input.dtype);
  }
  backend_for(operands.device).run(kernel, operands, call);
}

}  // namespace

KernelBody kernel_body(UserKernel kernel) {
  const bool is_host_work = !kernel.cuda && kernel.cuda_source.empty();
  const ShapeFunction infer = kernel.infer;
  return {.infer = infer,
          .run = [own = std::move(kernel)](const Operands& operands, const Call& call) { run(own, operands, call); },
          .is_host_work = is_host_work};
}

}  // namespace ndg::core
