#include "graph/compiler/plan/folding.h"

#include <cstring>

#include "graph/compiler/plan/diagonals.h"
#include "graph/runtime/interpreter.h"

namespace ndg::core {
namespace {

constexpr int64_t kMaxCount = 1 << 22;

// Returns the array with a stride of 0 on each of the first axes along which it does not vary, so that its readers can
// do less.
NDArray without_repeats(const NDArray& array) {
  const Shape shape = array.shape();
  if (array.count() == 0 || !is_c_contiguous(shape, array.strides())) return array;
  const ArrayAccess contents = ArrayAccess::read(array);
  Shape part = shape;
  int64_t bytes = array.count() * size_of(array.dtype());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t slice = bytes / shape[axis];
    if (std::memcmp(contents.data, contents.data + slice, bytes - slice) != 0) break;
    bytes = slice;
    part[axis] = 1;
  }
  if (part == shape) return array;
  const NDArray compact = copy_of(array.view(part, array.strides()), array.dtype(), Device::cpu());
  return compact.view(shape, broadcast_strides(part, compact.strides(), shape));
}

}  // namespace

// An error is left for the run, which may never come to it.
bool fold_node(Planner& planner) try {
  const Node& node = planner.node();
  const auto* kernel = node.kind == Node::Kind::Op ? std::get_if<KernelBody>(&node.op->body) : nullptr;
  const bool can_run = kernel != nullptr ? node.op->behaviour == Behaviour::Pure : is_pure_loop(node);
  const auto is_known = [&](const Value& each) { return planner.is_constant(each.dense()); };
  if (!can_run || !std::ranges::all_of(planner.stored_arrays(node.uses()), is_known)) return false;
  if (kernel == nullptr) {
    const Loop loop = planner.loop_of(node);
    if (fold_along_diagonals(planner, loop)) return true;
    if (product(loop.shape) > kMaxCount) return false;
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (element_count(planner.output_shape(i)) > kMaxCount) return false;
  }
  const Values results = Interpreter({Device::cpu()}, planner.sizes()).run_node(planner.graph(), node, [&](ValueId id) {
    return planner.stored_arrays({id}).front();
  });
  for (size_t i = 0; i < results.size(); ++i) planner.set_output(i, without_repeats(results[i].dense()));
  return true;
} catch (const Error& error) {
  if (error.status() != Status::InvalidArgument) throw;
  return false;
}

}  // namespace ndg::core
