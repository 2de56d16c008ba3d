#include "graph/backends/plan_context.h"

#include "graph/backends/backend.h"
#include "graph/compiler/plan/mixed_precision.h"
#include "graph/eager/dispatch.h"

namespace ndg::core {

Axes or_c_order(const Axes& order, size_t rank) {
  return order.size() == rank ? order : all_axes(static_cast<int64_t>(rank));
}

View layout_of(const Value& array) {
  return array.is_present() ? View{nullptr, array.dense().dtype(), array.dense().shape(), array.dense().strides()}
                            : View();
}

Views layouts_of(const Values& arrays) {
  Views views;
  for (const Value& array : arrays) views.push_back(layout_of(array));
  return views;
}

LoopLayout::LoopLayout(const Program& program, Shape loop_shape, const Values& read, const Values& written)
    : shape(std::move(loop_shape)), inputs(layouts_of(read)), outputs(layouts_of(written)) {
  for (View& view : outputs) restore_reduced_axes(view, program.reduced_axes, static_cast<int>(shape.size()));
}

LoopLayout LoopLayout::with_addresses(const RunContext& context) const {
  LoopLayout placed = *this;
  set_addresses(placed.outputs, set_addresses(placed.inputs, context.addresses));
  return placed;
}

PlanContext::PlanContext(const CompileOptions& options, Constants* constants)
    : options_(options), backend_(backend_for(options.device)), constants_(constants) {}

Values PlanContext::make_outputs(const Axes& order) {
  Values outputs;
  for (size_t i = 0; i < output_count(); ++i) outputs.emplace_back(make_output(i, order));
  return outputs;
}

NDArray PlanContext::make_updated(size_t output, const NDArray& old) {
  NDArray copy = make_output(output, {}, old.dtype());
  add_copy(old, copy);
  return copy;
}

NDArray PlanContext::in_order(const NDArray& array, const Axes& order) {
  if (has_dense_order(layout_of(array), or_c_order(order, array.rank()))) return array;
  NDArray copy = temporary(array.dtype(), array.shape(), order);
  add_copy(array, copy);
  return copy;
}

NDArray PlanContext::converted(const NDArray& array, DType dtype, const std::optional<Axes>& order,
                               const Shape& padded) {
  const Shape shape = padded.empty() ? array.shape() : padded;
  const Axes wanted = order ? or_c_order(*order, shape.size()) : memory_order(array.shape(), array.strides());
  if (array.dtype() == dtype && shape == array.shape() && (!order || has_dense_order(layout_of(array), wanted)))
    return array;
  return converted_copy(array, dtype, wanted, shape);
}

NDArray PlanContext::converted_copy(const NDArray& array, DType dtype, const Axes& order, const Shape& shape) {
  NDArray copy = temporary(dtype, shape, order);
  add_copy(array, copy.view(array.shape(), copy.strides()));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Shape margin = shape;
    margin[axis] -= array.shape()[axis];
    if (margin[axis] == 0) continue;
    Formula zeros;
    add_loop("fill", zeros.finish({zeros.convert(0, dtype)}), margin, {},
             {copy.view(margin, copy.strides(), array.shape()[axis] * copy.strides()[axis])});
  }
  return copy;
}

Address PlanContext::bind(const Value& array) {
  bound_.push_back(array);
  return static_cast<Address>(bound_.size() - 1);
}

BoundView PlanContext::bind_view(const Value& array) { return {bind(array), layout_of(array)}; }

void PlanContext::bind_all(const Values& arrays) { bound_.insert(bound_.end(), arrays.begin(), arrays.end()); }

void PlanContext::add_copy(const NDArray& from, const NDArray& to) {
  add_loop("copy", identity_program(from.dtype()), to.shape(), {from}, {to});
}

void PlanContext::add_loop(std::string_view name, const Program& program, const Shape& shape, const Values& inputs,
                           const Values& outputs) {
  if (std::ranges::all_of(outputs, [](const Value& array) { return array.dense().count() == 0; })) return;
  add_step([&] {
    bind_all(inputs);
    bind_all(outputs);
    return prepare_loop(name, program, shape, inputs, outputs);
  });
}

std::unique_ptr<Kernel> PlanContext::prepare_loop(std::string_view name, const Program& program, const Shape& shape,
                                                  const Values& inputs, const Values& outputs) const {
  return backend_.prepare_loop(name, for_stored_types(program, inputs, outputs),
                               LoopLayout(program, shape, inputs, outputs), device());
}

}  // namespace ndg::core
