#include "graph/eager/dispatch.h"

#include <algorithm>

#include "graph/eager/composites.h"
#include "graph/eager/kernels.h"
#include "libnd4j/deferred_error.h"
#include "libnd4j/memory/transfers.h"
#include "loops/loops.h"
#include "ops/autodiff/derived_ops.h"
#include "ops/sparse/rules.h"
#include "ops/sparse/support.h"

namespace ndg::core {
namespace {

using Accesses = SmallVector<ArrayAccess, 4>;

template <typename Predicate>
const NDArray* first_array(const Values& values, const Predicate& predicate) {
  const auto found =
      std::ranges::find_if(values, [&](const Value& value) { return value.is_dense() && predicate(value.dense()); });
  return found != values.end() ? &found->dense() : nullptr;
}

Device choose_device(const Values& inputs, const Values& supplied, const RunOptions& options) {
  if (options.device) return *options.device;
  for (const Values* values : {&inputs, &supplied}) {
    for (const Value& value : *values) {
      if (value.is_tensor() && has_own_memory(value.home())) return value.home();
    }
  }
  return Device::cpu();
}

bool has_text(const Values& values) {
  return first_array(values, [](const NDArray& array) { return array.dtype() == DType::Utf8; }) != nullptr;
}

bool overlaps_any(const NDArray& array, const Values& values) {
  return first_array(values, [&](const NDArray& other) { return array.may_overlap(other); }) != nullptr;
}

bool is_of_kind(const Value& input, TypeSet set) {
  if (set == TypeSet::List) return input.is_list();
  if (set == TypeSet::Map) return input.kind() == Value::Kind::Map && !input.map().is_sequence();
  return set == TypeSet::AnyKind || input.is_tensor();
}

void check_kinds(const Call& call, const Values& inputs) {
  const std::vector<InputSpec>& specs = call.op().input_specs;
  for (size_t i = 0; i < call.input_count(); ++i) {
    const TypeSet set = specs[std::min(i, specs.size() - 1)].types;
    if (!inputs[i].is_present() || is_of_kind(inputs[i], set)) continue;
    if (call.op().source != nullptr)
      fail(Status::Unsupported, "no gradient passes through {}", inputs[i].describe_kind());
    fail(Status::InvalidArgument, "{}: expected {}, got {}", call.input_name(i),
         set == TypeSet::List || set == TypeSet::Map ? format_as(set) : "an array", inputs[i].describe_kind());
  }
}

void check_supplied(const Values& supplied, const Types& types) {
  if (supplied.empty()) return;
  require(supplied.size() == types.size(), "expected {} outputs, got {}", types.size(), supplied.size());
  for (size_t i = 0; i < types.size(); ++i) {
    const NDArray& output = supplied[i].dense();
    require(output.dtype() == types[i].dtype && to_dims(output.shape()) == types[i].shape,
            "output {}: expected {}, got {}", i, types[i], type_of(output));
    require(output.is_writable(), "output {} is read-only, or has an element in several places", i);
  }
}

// Copies into the supplied outputs any results that are not there already.
Values deliver(Values results, const Values& supplied, Device device) {
  if (supplied.empty()) return results;
  Types types;
  for (const Value& result : results) types.push_back(type_of(result.dense()));
  check_supplied(supplied, types);
  for (size_t i = 0; i < results.size(); ++i) {
    const NDArray& result = results[i].dense();
    if (result.has_same_elements(supplied[i].dense())) {
      results[i] = {};
    } else if (overlaps_any(result, supplied)) {
      results[i] = copy_of(result, result.dtype(), device);
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].is_present()) assign(results[i].dense(), supplied[i].dense(), device);
  }
  return supplied;
}

// Returns the arrays that a body writes: the supplied ones where that is safe and `suits` them, and else fresh ones.
template <typename Suits>
Values make_outputs(const Types& types, const Axes& order, Device device, const Values& inputs, const Values& supplied,
                    const Suits& suits) {
  check_supplied(supplied, types);
  Values outputs;
  for (const Type& type : types) {
    const Axes own_order = or_c_order(order, type.shape.size());
    const NDArray* offered = supplied.empty() ? nullptr : &supplied[outputs.size()].dense();
    if (offered != nullptr && suits(*offered, own_order) && !overlaps_any(*offered, inputs) &&
        !overlaps_any(*offered, outputs) && offered->buffer()->accepts_writes_on(device)) {
      outputs.emplace_back(*offered);
    } else {
      outputs.emplace_back(NDArray(type.dtype, to_shape(type.shape), device, own_order));
    }
  }
  return outputs;
}

// Keeps one call's arrays on its device, and holds their views there.
class HeldOperands {
 public:
  HeldOperands(const Values& inputs, const Values& outputs, Device device)
      : operands{.device = device, .inputs = {}, .outputs = {}, .allocate = {}} {
    for (const Value& input : inputs) {
      operands.inputs.push_back(
          input.is_present() ? View(accesses_.emplace_back(ArrayAccess::read(input.dense(), device))) : View());
    }
    for (const Value& output : outputs) add_output(output.dense());
  }

  View add_output(const NDArray& output) {
    return operands.outputs.emplace_back(accesses_.emplace_back(ArrayAccess::write(output, operands.device)));
  }

  Operands operands;

 private:
  Accesses accesses_;
};

Values run_kernel(const KernelBody& kernel, const Call& call, const Values& inputs, Device device,
                  const Values& supplied) {
  const Types types = kernel.infer ? kernel.infer(call) : Types();
  const Axes order =
      kernel.keeps_layout ? memory_order(inputs[0].dense().shape(), inputs[0].dense().strides()) : Axes();
  const auto is_laid_out = [](const NDArray& array, const Axes& wanted) {
    return array.strides() == dense_strides(array.shape(), wanted);
  };
  Values outputs = make_outputs(types, order, device, inputs, kernel.infer ? supplied : Values(), is_laid_out);

  if (!kernel.run) {
    run_from_table(call, inputs, outputs, order, device);
    return outputs;
  }
  HeldOperands held(inputs, outputs, device);
  held.operands.allocate = [&](DType dtype, const Shape& shape) {
    return held.add_output(outputs.emplace_back(NDArray(dtype, shape, device)).dense());
  };
  kernel.run(held.operands, call);
  return outputs;
}

Value run_view(const ViewBody& view, const Call& call, const NDArray& input, Device device) {
  const Shape shape = to_shape(view.infer(call).front().shape);
  std::optional<NDArray> result = view.look(input, shape, call);
  if (!result) result = view.look(copy_of(input, input.dtype(), device), shape, call);
  return result.value().with_home(device);
}

// A composite's body may end in a view, or give one value twice.
void make_fresh(Values& results, const Values& inputs, Device device) {
  Values taken = inputs;
  for (Value& result : results) {
    if (result.is_sparse()) continue;
    const NDArray& array = result.dense();
    if (!array.is_dense() || !array.is_writable() || overlaps_any(array, taken))
      result = copy_of(array, array.dtype(), device);
    taken.push_back(result);
  }
}

// A gradient has the kind of its value, and so is an array if an input of its shape is one.
void restore_dense_gradients(Values& gradients, const Values& inputs, Device device) {
  for (Value& gradient : gradients) {
    const auto is_like = [&](const NDArray& input) { return input.shape() == gradient.shape(); };
    if (gradient.is_sparse() && first_array(inputs, is_like) != nullptr)
      gradient = as_dense(ArrayMath(device), gradient);
  }
}

Values run_sparse(const Call& call, const Values& inputs, Device device) {
  const OpDecl& op = call.op();
  const SparseCall at{call, inputs, device,
                      [&](const OpDecl& other, const Values& operands, const Attributes& attributes) {
                        return run_op(other, operands, attributes, {device});
                      }};
  if (op.sparse_rule != nullptr) return op.sparse_rule(at);
  if (op.is_expression()) return sparse_rules::expression(at);
  if (!std::holds_alternative<CompositeBody>(op.body)) refuse_sparse(at, "the op has no sparse form");
  Values results = run_composite(call, inputs, {device, false});
  if (op.traits.is_gradient) restore_dense_gradients(results, inputs, device);
  if (op.behaviour != Behaviour::View) make_fresh(results, inputs, device);
  return results;
}

}  // namespace

Axes common_order(const Values& inputs, const Shape& shape) {
  std::optional<Axes> common;
  for (const Value& input : inputs) {
    if (!input.is_present() || input.dense().shape() != shape) continue;
    const Strides strides = input.dense().strides();
    if (std::ranges::all_of(strides, [](int64_t stride) { return stride == 0; })) continue;
    const Axes order = memory_order(shape, strides);
    if (common && order != *common) return {};
    common = order;
  }
  return common.value_or(Axes());
}

void restore_reduced_axes(View& view, AxisSet reduced, int rank) {
  for (int axis = 0; axis < rank && view.rank() < rank; ++axis) {
    if (!reduced[axis]) continue;
    view.shape.insert(view.shape.begin() + axis, 1);
    view.strides.insert(view.strides.begin() + axis, 0);
  }
}

void assign(const NDArray& from, const NDArray& to, Device device) {
  if (!to.buffer()->accepts_writes_on(device)) device = to.home();
  if (to.dtype() == DType::Utf8) device = Device::cpu();
  const ArrayAccess source = ArrayAccess::read(from, device);
  copy(device, source, ArrayAccess::write(to, device));
}

NDArray copy_of(const NDArray& array, DType dtype, Device device) {
  NDArray result(dtype, array.shape(), device);
  // Another library's memory on the host would otherwise be uploaded, and then copied again by a kernel.
  const DataBuffer& buffer = *array.buffer();
  const bool is_held_on_host = buffer.accepts_writes_on(Device::cpu()) && !buffer.accepts_writes_on(device);
  if (is_held_on_host && dtype == array.dtype() && array.count() > 0 &&
      is_c_contiguous(array.shape(), array.strides())) {
    upload(device, ArrayAccess::write(result, device).data, ArrayAccess::read(array).data,
           array.count() * size_of(dtype));
  } else {
    assign(array, result, device);
  }
  return result;
}

// A sparse matrix never changes, so its copies share what they can.
Value copy_of(const Value& value, DType dtype, Device device) {
  if (!value.is_sparse()) return copy_of(value.dense(), dtype, device);
  require(dtype != DType::Utf8, "a sparse matrix cannot hold text");
  return value.sparse().with_values(ArrayMath(device).packed(value.sparse().values, dtype));
}

NDArray in_c_order(const NDArray& array) {
  return is_c_contiguous(array.shape(), array.strides()) ? array : copy_of(array, array.dtype(), array.home());
}

Values run_loop(const Loop& loop, const Values& inputs, const RunOptions& options, const Values& supplied) {
  const Device device = choose_device(inputs, supplied, options);
  const Shape shape = to_shape(loop.shape);
  const int64_t count = element_count(shape);
  Values outputs = make_outputs(loop.outputs, common_order(inputs, shape), device, inputs, supplied,
                                [](const NDArray&, const Axes&) { return true; });
  {
    HeldOperands held(inputs, outputs, device);
    auto& [_, input_views, output_views, allocate] = held.operands;
    for (View& view : output_views)
      restore_reduced_axes(view, loop.program.reduced_axes, static_cast<int>(shape.size()));
    const Draw draw = loop.own_draw ? *loop.own_draw : loop.program.uses(Domain::Random) ? take_draw(count) : Draw();
    run_program(
        loop.program,
        {device, shape, {input_views.data(), input_views.size()}, {output_views.data(), output_views.size()}, draw});
  }
  return deliver(std::move(outputs), supplied, device);
}

Values run_op(const OpDecl& op, const Values& inputs, Attributes attributes, const RunOptions& options,
              const Values& supplied) {
  InputTypes types;
  for (const Value& input : inputs)
    types.push_back(input.is_tensor() ? type_of(input) : input.is_present() ? std::optional(Type()) : std::nullopt);
  const Call call(op, std::move(types), std::move(attributes));
  if (op.traits.is_identity && !inputs[0].is_tensor()) return {inputs[0]};
  check_kinds(call, inputs);
  if (op.needs_size_from_data(call, call.input_count())) {
    Attributes measured = call;
    measured.read(call.index_of(op.size_from_data->attribute),
                  run_op(size_finding_op(op, call.input_count()), inputs, call, options).front().dense());
    return run_op(op, inputs, std::move(measured), options, supplied);
  }
  if (std::holds_alternative<SparseBody>(op.body) || std::ranges::any_of(inputs, &Value::is_sparse)) {
    const Device device = choose_device(inputs, supplied, options);
    return deliver(run_sparse(call, inputs, device), supplied, device);
  }
  if (op.is_expression()) return run_loop(trace_expression(call), inputs, options, supplied);

  const Device device =
      op.is_host_work() || has_text(inputs) ? Device::cpu() : choose_device(inputs, supplied, options);
  Values results;
  if (const auto* kernel = std::get_if<KernelBody>(&op.body)) {
    results = run_kernel(*kernel, call, inputs, device, supplied);
  } else if (const auto* view = std::get_if<ViewBody>(&op.body)) {
    results = {run_view(*view, call, inputs[0].dense(), device)};
  } else if (const auto* on_lists = std::get_if<ListBody>(&op.body)) {
    results = {on_lists->run(inputs, call, device)};
  } else {
    results = run_composite(call, inputs, {device, options.optimize});
    if (op.behaviour != Behaviour::View) make_fresh(results, inputs, device);
  }
  return deliver(std::move(results), supplied, device);
}

Values run_bound(const OpDecl& op, Binding binding, const Values& given, const RunOptions& options,
                 const Values& supplied) {
  return ErrorContext::run([&] { return op.name; },
                           [&] {
                             for (const auto& [attribute, input] : binding.attribute_inputs) {
                               if (given[input].is_present()) binding.attributes.read(attribute, given[input].dense());
                             }
                             Values inputs;
                             for (int operand : binding.operands)
                               inputs.push_back(operand == kAbsent ? Value() : given[operand]);
                             const RunOptions on_device{choose_device(given, supplied, options), options.optimize};
                             return run_op(op, inputs, std::move(binding.attributes), on_device, supplied);
                           });
}

}  // namespace ndg::core
