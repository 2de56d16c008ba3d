#include "graph/custom/user_kernel.h"

#include <deque>

#include "libnd4j/cuda_driver.h"
#include "libnd4j/deferred_error.h"
#include "loops/loops.h"

namespace ndg::core {
namespace {

size_t bytes_of(const View& dense) { return dense.count() * size_of(dense.dtype); }

// In a plan for CUDA.
void run_on_host(const UserKernel::Function& function, const Operands& on_card, const Call& call) {
  CudaDriver& driver = cuda_driver(on_card.device);
  std::deque<Scratch> copies;
  Operands operands = on_card;
  operands.device = Device::cpu();
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    if (!call.has_input(i)) continue;
    const View& source = on_card.inputs[i];
    operands.inputs[i] = copies.emplace_back(Device::cpu(), source.dtype, source.shape);
    driver.download(operands.inputs[i].data, source.data, bytes_of(source));
  }
  raise_deferred_error(driver);
  for (View& output : operands.outputs) output = copies.emplace_back(Device::cpu(), output.dtype, output.shape);
  function(operands, call);
  for (size_t i = 0; i < operands.outputs.size(); ++i)
    driver.upload(on_card.outputs[i].data, operands.outputs[i].data, bytes_of(operands.outputs[i]));
}

void run(const UserKernel& kernel, const Operands& given, const Call& call) {
  std::deque<Staged> staged;
  Operands operands = given;
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    View& input = operands.inputs[i];
    if (call.has_input(i)) input = staged.emplace_back(operands.device, input, input.dtype);
  }
  if (!operands.device.is_cuda()) return kernel.cpu(operands, call);
  if (kernel.cuda) return cuda_driver(operands.device).run_host_launches([&] { kernel.cuda(operands, call); });
  if (!kernel.cuda_source.empty()) return run_cuda_source(kernel.cuda_source, operands, call);
  run_on_host(kernel.cpu, operands, call);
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
