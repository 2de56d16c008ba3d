#include "graph/backends/backend.h"

#include "graph/backends/cpu/cpu_backend.h"
#include "graph/backends/cuda/cuda_backend.h"
#include "graph/compiler/plan/planner.h"
#include "graph/eager/dispatch.h"

namespace ndg::core {

void Backend::plan_loop(Planner& planner, const Program& program, const Shape& shape, const Values& inputs) const {
  planner.add_loop("loop", program, shape, inputs, planner.make_outputs(common_order(inputs, shape)));
}

const Backend& backend_for(Device device) { return device.is_cuda() ? cuda_backend::get() : cpu_backend::get(); }

}  // namespace ndg::core
