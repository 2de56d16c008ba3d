#include "graph/custom/user_kernel.h"

#include <deque>

#include "libnd4j/cuda_driver.h"
#include "libnd4j/memory/transfers.h"
#include "loops/loops.h"

namespace ndg::core {
namespace {

void run(const UserKernel& kernel, const Operands& given, const Call& call) {
  std::deque<DenseInput> staged;
  Operands operands = given;
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    View& input = operands.inputs[i];
    if (call.has_input(i)) input = staged.emplace_back(operands.device, input, input.dtype);
  }
  if (!operands.device.is_cuda()) return kernel.cpu(operands, call);
  if (!kernel.cuda) return run_cuda_source(kernel.cuda_source, operands, call);
  count_host_step();
  cuda_driver(operands.device).run_host_launches([&] { kernel.cuda(operands, call); });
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
