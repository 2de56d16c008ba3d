#include "graph/compiler/plan/copies.h"

#include <map>
#include <ranges>
#include <set>

#include "graph/backends/plan_context.h"
#include "graph/eager/dispatch.h"

namespace ndg::core {
namespace {

struct Axis {
  int64_t size;
  int64_t stride;
};
using AxisList = SmallVector<Axis, 8>;

bool fills_buffer(const NDArray& array) {
  return array.is_dense() && std::cmp_equal(array.count() * size_of(array.dtype()), array.buffer()->bytes()) &&
         std::ranges::all_of(array.strides(), [](int64_t stride) { return stride >= 0; });
}

// A copy pairs the elements of `near`, which fills its buffer, with those of `far`. This returns the axes that count
// through that buffer in order, from the fastest, with their strides in `far`.
AxisList axes_through(const NDArray& near, const NDArray& far) {
  const Strides strides = broadcast_strides(far.shape(), far.strides(), near.shape());
  AxisList axes;
  for (const int64_t axis : std::views::reverse(memory_order(near.shape(), near.strides()))) {
    const int64_t size = near.shape()[axis];
    if (size == 1) continue;
    if (!axes.empty() && axes.back().size * axes.back().stride == strides[axis]) {
      axes.back().size *= size;
    } else {
      axes.push_back({size, strides[axis]});
    }
  }
  return axes;
}

// Splits an axis of a view of that buffer where `axes` do, from its slowest part. Fails if they do not divide it.
std::optional<AxisList> split(Axis axis, const AxisList& axes) {
  if (axis.size == 1 || axis.stride == 0) return AxisList{{axis.size, 0}};
  AxisList parts;
  int64_t low = 1;
  for (const Axis& each : axes) {
    const int64_t high = low * each.size;
    if (axis.size > 1 && axis.stride < high) {
      const int64_t size = std::min(axis.size, high / axis.stride);
      if (axis.stride % low != 0 || high % (axis.stride * size) != 0 || axis.size % size != 0) return std::nullopt;
      parts.insert(parts.begin(), {size, axis.stride / low * each.stride});
      axis = {axis.size / size, axis.stride * size};
    }
    low = high;
  }
  return parts;
}

// Gives a loop's operand an axis for each of the loop's.
View with_all_axes(const PlannedStep& step, size_t operand) {
  const PlannedStep::Loop& loop = step.loop.value();
  View view = layout_of(step.operands[operand]);
  if (operand < loop.input_count) return view.broadcast_to(loop.shape);
  restore_reduced_axes(view, loop.program.reduced_axes, static_cast<int>(loop.shape.size()));
  return view;
}

// Has a loop reach `far` where one of its operands reaches that buffer. Returns false if no strides can say that.
bool redirect(PlannedStep& step, size_t operand, const AxisList& axes, const NDArray& far) {
  PlannedStep::Loop& loop = step.loop.value();
  const View own = with_all_axes(step, operand);
  std::vector<AxisList> parts;
  size_t rank = 0;
  for (int axis = 0; axis < own.rank(); ++axis) {
    const std::optional<AxisList> found = split({own.shape[axis], own.strides[axis]}, axes);
    if (!found) return false;
    rank += parts.emplace_back(*found).size();
    if (own.shape[axis] == 1) parts.back().front().size = loop.shape[axis];
  }
  if (rank > kMaxRank || loop.program.uses(Primitive::Position)) return false;

  for (size_t i = 0; i < step.operands.size(); ++i) {
    if (!step.operands[i].is_present()) continue;
    const View view = with_all_axes(step, i);
    Shape shape;
    Strides strides;
    for (size_t axis = 0; axis < parts.size(); ++axis) {
      for (int64_t faster = loop.shape[axis]; const Axis& part : parts[axis]) {
        faster /= part.size;
        shape.push_back(view.shape[axis] == 1 ? 1 : part.size);
        strides.push_back(i == operand ? part.stride : view.strides[axis] * faster);
      }
    }
    step.operands[i] = (i == operand ? far : step.operands[i].dense()).view(shape, strides);
  }
  step.kernel.reset();
  const AxisSet reduced = std::exchange(loop.program.reduced_axes, {});
  loop.shape.clear();
  for (size_t axis = 0; axis < parts.size(); ++axis) {
    for (const Axis& part : parts[axis]) {
      loop.program.reduced_axes[loop.shape.size()] = reduced[axis];
      loop.shape.push_back(part.size);
    }
  }
  return true;
}

class Eliminator {
 public:
  Eliminator(std::vector<PlannedStep>& steps, const std::function<bool(const NDArray&)>& is_temporary)
      : steps_(steps), is_temporary_(is_temporary) {
    for (size_t step = 0; step < steps.size(); ++step) {
      for (size_t operand = 0; operand < steps[step].operands.size(); ++operand) {
        if (const Value& array = steps[step].operands[operand]; array.is_present())
          uses_of(array.dense()).emplace(step, operand);
      }
    }
  }

  // Moves a copy into the loop that writes its source, or else into the one that reads its result.
  bool eliminates(size_t copy) { return moves_into_loop(copy, kSource) || moves_into_loop(copy, kResult); }

 private:
  static constexpr size_t kSource = 0;
  static constexpr size_t kResult = 1;
  using Use = std::pair<size_t, size_t>;  // This is a step, and one of its operands.

  std::set<Use>& uses_of(const NDArray& array) { return uses_[array.buffer().get()]; }

  // A loop is slower if it transposes, or if its runs are shorter than a sector of memory, than the copy's tiles are.
  static bool keeps_runs(const AxisList& axes, DType dtype) {
    constexpr int64_t kSector = 32;
    return axes.size() <= 1 || (axes.front().stride == 1 && axes.front().size * size_of(dtype) >= kSector);
  }

  bool moves_into_loop(size_t copy, size_t side) {
    const NDArray near = steps_[copy].operands[side].dense();
    const NDArray far = steps_[copy].operands[1 - side].dense();
    const std::set<Use>& uses = uses_of(near);
    if (!is_temporary_(near) || uses.size() != 2 || !fills_buffer(near) || near.shape() != far.shape()) return false;
    const auto [index, operand] = side == kSource ? *uses.begin() : *uses.rbegin();
    PlannedStep& step = steps_[index];
    if (index == copy || !step.loop || !fills_buffer(step.operands[operand].dense())) return false;

    // Under mixed precision, a copy may also round to a half type.
    const bool rounds = side == kSource && near.dtype() == DType::Float32 && is_half(far.dtype());
    const AxisList axes = axes_through(near, far);
    const auto [first, last] = std::minmax(index, copy);
    std::set<Use>& far_uses = uses_of(far);
    const bool is_alone = std::next(far_uses.lower_bound({first, 0})) == far_uses.lower_bound({last + 1, 0});
    if ((near.dtype() != far.dtype() && !rounds) || !is_alone ||
        !(step.loop->is_copy || keeps_runs(axes, far.dtype())) || !redirect(step, operand, axes, far))
      return false;
    far_uses.erase({copy, 1 - side});
    far_uses.emplace(index, operand);
    return true;
  }

  std::vector<PlannedStep>& steps_;
  const std::function<bool(const NDArray&)>& is_temporary_;
  std::map<const DataBuffer*, std::set<Use>> uses_;
};

}  // namespace

void eliminate_copies(std::vector<PlannedStep>& steps, const std::function<bool(const NDArray&)>& is_temporary) {
  Eliminator eliminator(steps, is_temporary);
  for (size_t index = 0; index < steps.size(); ++index) {
    const std::optional<PlannedStep::Loop>& loop = steps[index].loop;
    if (loop && loop->is_copy && eliminator.eliminates(index)) steps[index] = {};
  }
  std::erase_if(steps, [](const PlannedStep& step) { return !step.kernel && !step.loop; });
}

}  // namespace ndg::core
