#include "graph/backends/backend.h"

#include "graph/backends/cpu/cpu_backend.h"
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/compiler/plan/planner.h"
#include "graph/eager/dispatch.h"

namespace ndg::core {

void Backend::plan_loop(Planner& planner, const Program& program, const Shape& shape, const Values& inputs) const {
  const Axes order = common_order(inputs, shape);
  Values outputs;
  for (size_t i = 0; i < planner.output_count(); ++i) outputs.emplace_back(planner.make_part(i, order, Gaps::Any));
  planner.add_loop("loop", program, shape, inputs, outputs);
}

const Backend& backend_for(Device device) { return device.is_cuda() ? cuda_backend::get() : cpu_backend::get(); }

}  // namespace ndg::core
