// What a planner does for a training step, whose weights are bound inputs and whose gradients are bound outputs.
#include <algorithm>
#include <numeric>

#include "graph/compiler/plan/mixed_precision.h"
#include "graph/compiler/plan/planner.h"
#include "loops/batch.h"
#include "ops/autodiff/gradient_ops.h"

namespace ndg::core {

// One step rounds all the weights that are read in the half type, where each would otherwise be a launch.
void Planner::convert_weights(const std::vector<PlanInput>& inputs) {
  LoopBatch batch{device()};
  Values operands;
  for (size_t i = 0; i < inputs.size() && !is_kept_as_half_.empty(); ++i) {
    const NDArray& weight = values_[graph_.inputs[i]].dense();
    if (!is_kept_as_half_[graph_.inputs[i]] || !inputs[i].is_bound || inputs[i].is_cache || inputs[i].is_constant ||
        !is_c_contiguous(weight.shape(), weight.strides()))
      continue;
    const NDArray half = temporary(half_type_, weight.shape(), {});
    half_weights_.emplace(weight.buffer().get(), half);
    batch.counts.push_back(weight.count());
    operands.insert(operands.end(), {weight, half});
  }
  if (operands.empty()) return;
  add_step([&] {
    bind_all(operands);
    const Program program = for_stored_types(identity_program(DType::Float32), {operands[0]}, {operands[1]});
    return make_kernel("batched copy", [program, batch](const RunContext& run) {
      LoopBatch placed = batch;
      placed.addresses.assign(run.addresses, run.addresses + 2 * batch.counts.size());
      run_batch(program, placed);
    });
  });
}

// The backward pass reads the copy of an input that the forward pass made.
NDArray Planner::converted_input(const NDArray& array, DType dtype, const Axes& order, const Shape& shape) {
  const Storage& storage = *storage_of_.at(array.buffer().get());
  if (storage.base == 0 || storage.is_cache) return PlanContext::converted_copy(array, dtype, order, shape);
  const auto half = half_weights_.find(array.buffer().get());
  NDArray source = half != half_weights_.end() && dtype == half_type_
                       ? half->second.view(array.shape(), array.strides(), array.offset())
                       : array;
  if (source.dtype() == dtype && source.shape() == shape && has_dense_order(layout_of(source), order)) return source;
  const std::string key = fmt::format("input {} {} {}{} {}{}{}", storage.base, array.offset(), array.shape(),
                                      array.strides(), dtype, order, shape);
  return shared_temporary(key, [&] { return PlanContext::converted_copy(source, dtype, order, shape); });
}

// A gradient's memory is idle until the backward pass reaches its layer, so it first holds values that are dead by
// then. Those are chosen among the ones that are alive when the arena is fullest.
void Planner::lodge_in_outputs() {
  struct Host {
    const Storage* output;
    int64_t used = 0;
  };
  std::vector<Host> hosts;
  std::vector<Storage*> lodgers;
  std::vector<int64_t> live_bytes(plan_.steps_.size() + 1);
  for (Storage* storage : by_first_use_) {
    if (storage->base > std::ssize(graph_.inputs) && storage->is_bound) hosts.push_back({storage});
    if (storage->base != 0) continue;
    lodgers.push_back(storage);
    live_bytes[storage->lifetime.first_step] += storage->lifetime.bytes;
    live_bytes[storage->lifetime.last_step + 1] -= storage->lifetime.bytes;
  }
  if (hosts.empty() || std::ranges::none_of(graph_.nodes, is_from_gradient)) return;
  std::partial_sum(live_bytes.begin(), live_bytes.end(), live_bytes.begin());
  const size_t fullest = std::ranges::max_element(live_bytes) - live_bytes.begin();
  std::erase_if(lodgers, [&](const Storage* each) {
    return each->lifetime.first_step > fullest || each->lifetime.last_step < fullest;
  });
  std::ranges::stable_sort(lodgers, std::greater(), [](const Storage* each) { return each->lifetime.bytes; });
  for (Storage* lodger : lodgers) {
    const int64_t bytes = rounded_for_arena(lodger->lifetime.bytes);
    const auto host = std::ranges::find_if(hosts, [&](const Host& each) {
      const Lifetime& own = each.output->lifetime;
      return own.first_step > lodger->lifetime.last_step && each.used + bytes <= own.bytes;
    });
    if (host == hosts.end()) continue;
    lodger->base = host->output->base;
    lodger->lifetime.offset = std::exchange(host->used, host->used + bytes);
    std::erase(by_first_use_, lodger);
  }
}

}  // namespace ndg::core
