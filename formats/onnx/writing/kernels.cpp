// Writes the core's views and kernels, and the expressions that runtimes have kernels for.
#include <map>
#include <numbers>

#include "formats/onnx/writing/core_call.h"
#include "libnd4j/text.h"
#include "ops/core/handles.h"
#include "ops/core/kernel_attributes.h"

namespace ndg::core::onnx {
namespace {

using Written = std::optional<Name>;

// Runtimes have most kernels for only float32, float64, int32 and int64.
DType working_type(const CoreCall& at) { return compute_type(at.call.input(0).dtype); }
int64_t axis_of(const CoreCall& at) { return checked_axis(at.call.integer("axis"), at.call.input(0).rank()); }

Written same(const CoreCall& at) { return at.x[0]; }

Written permute(const CoreCall& at) {
  if (at.result().rank() < 2) return at.x[0];
  return at.net.add("Transpose", {at.x[0]}, {{"perm", permutation_of(at.call, at.result().rank())}});
}

// ONNX counts a negative end from the back, so a slice that goes down to the first element must end far before it.
Written narrow(const CoreCall& at) {
  const Dim& start = at.call.size("start");
  const Dim& count = at.call.size("count");
  const int64_t step = at.call.integer("step");
  const int64_t axis = axis_of(at);
  if (step == 0)
    return at.net.add("Gather", {at.x[0], at.sizes.expand(at.sizes.scalar(start), {count})}, {{"axis", axis}});
  const Dim first = step > 0 ? start : start - at.call.input(0).size(axis);
  return at.net.add("Slice", {at.x[0], at.sizes.vector({first}), at.sizes.vector({first + count * step}),
                              at.net.integers({axis}), at.net.integers({step})});
}

Written concat(const CoreCall& at) {
  Names parts;
  for (size_t i = 0; i < at.x.size(); ++i) {
    const Type& part = at.call.input(i);
    if (product(part.shape).is(0)) continue;
    parts.push_back(at.input_as(i, at.result().dtype));
    if (part.rank() == 0) parts.back() = at.sizes.reshape(parts.back(), {1});
  }
  if (parts.empty()) return at.sizes.reshape(at.input_as(0, at.result().dtype), at.result().shape);
  return at.net.add("Concat", parts, {{"axis", at.call.integer("axis")}});
}

Written take(const CoreCall& at) {
  const DType indices = at.call.input(1).dtype == DType::Int32 ? DType::Int32 : DType::Int64;
  return at.net.add("Gather", {at.x[0], at.input_as(1, indices)}, {{"axis", axis_of(at)}});
}

// ScatterND would need no stretched indices, but runtimes apply its updates in any order.
Written put(const CoreCall& at) {
  constexpr std::array kReductions = {"none", "add", "mul", "max", "min"};
  const int64_t axis = axis_of(at);
  const DType dtype = working_type(at);
  Dims shape = at.result().shape;
  Dims along(shape.size(), 1);
  along[axis] = shape[axis] = product(at.call.input(1).shape);
  const Name indices = at.sizes.expand(at.sizes.reshape(at.input_as(1, DType::Int64), along), shape);
  const Name own = at.input_as(2, at.result().dtype);
  const Name updates = at.sizes.reshape(dtype == at.result().dtype ? own : at.net.cast(own, dtype), shape);
  return at.result_from(
      at.net.add("ScatterElements", {at.input_as(0, dtype), indices, updates},
                 {{"axis", axis}, {"reduction", kReductions.at(static_cast<size_t>(combine_of(at.call)))}}),
      dtype);
}

Written weighted_take(const CoreCall& at) {
  const int64_t axis = axis_of(at);
  const DType dtype = working_type(at);
  const Name slices = at.net.add("Gather", {at.input_as(0, dtype), at.input_as(1, DType::Int64)}, {{"axis", axis}});
  const Name weights =
      at.sizes.reshape(at.input_as(2, dtype), joined(at.call.input(2).shape, Dims(at.result().rank() - axis - 1, 1)));
  return at.result_from(
      at.net.add("ReduceSum", {at.net.add("Mul", {slices, weights}), at.net.integers({axis + 1})}, {{"keepdims", 0}}),
      dtype);
}

// Equal elements keep their order in TopK too.
Name sorting_order(const CoreCall& at, const Name& rows, const Dim& count, bool is_descending) {
  return at.net.add({"TopK", {rows, at.sizes.vector({count})}, {}, {{"largest", is_descending ? 1 : 0}}}, 2).back();
}

Written argsort(const CoreCall& at) {
  return sorting_order(at, at.input_as(0, working_type(at)), at.result().size(-1), at.call.flag("descending"));
}

// The values are sorted in among their row, behind their equals, and the row's elements before each are counted.
Written searchsorted(const CoreCall& at) {
  Net& net = at.net;
  const DType dtype = compute_type(at.call.common_dtype());
  const Dim& length = at.call.input(0).size(-1);
  const Dim total = length + at.result().size(-1);
  const Name order = sorting_order(
      at, net.add("Concat", {at.input_as(0, dtype), at.input_as(1, dtype)}, {{"axis", -1}}), total, false);
  const Name counts = net.add(
      "CumSum", {net.cast(net.add("Less", {order, at.sizes.scalar(length)}), DType::Int64), at.sizes.scalar(-1)});
  const Name in_place = net.add("ScatterElements", {counts, order, counts}, {{"axis", -1}});
  return net.add("Slice", {in_place, at.sizes.vector({length}), at.sizes.vector({total}), net.integers({-1})});
}

Written running_sum(const CoreCall& at) {
  const DType dtype = compute_type(at.result().dtype);
  return at.result_from(at.net.add("CumSum", {at.input_as(0, dtype), at.sizes.scalar(axis_of(at))},
                                   {{"exclusive", at.call.flag("exclusive") ? 1 : 0}}),
                        dtype);
}

// float16 stays, so that a GPU's runtime can use its tensor cores.
DType product_type(const CoreCall& at) {
  return at.result().dtype == DType::Float16 ? DType::Float16 : compute_type(at.result().dtype);
}

Written matrix_product(const CoreCall& at) {
  const DType dtype = product_type(at);
  return at.result_from(at.net.add("MatMul", {at.input_as(0, dtype), at.input_as(1, dtype)}), dtype);
}

// ONNX's padding is an attribute, which a pool's window must exceed. Any other padding needs a node of its own.
class Windows {
 public:
  Windows(const CoreCall& at, const Dims& window, bool is_pool)
      : at_(at), pads_(joined(per_axis("pads_before"), per_axis("pads_after"))) {
    attributes_ = {{"kernel_shape", to_shape(window)}, {"strides", to_shape(per_axis("strides"))}};
    if (const Shape dilations = to_shape(per_axis("dilations")); std::ranges::max(dilations) > 1)
      attributes_.emplace_back("dilations", dilations);
    for (size_t i = 0; i < pads_.size(); ++i)
      pads_first_ =
          pads_first_ || !pads_[i].is_fixed() || pads_[i] < 0 || (is_pool && pads_[i] >= window[i % window.size()]);
    if (!pads_first_) attributes_.emplace_back("pads", to_shape(pads_));
  }

  bool pads_first() const { return pads_first_; }

  Name apply(const char* op, Names inputs, Scalar padding, DType dtype, const AttributeList& others = {}) const {
    if (pads_first_) {
      Axes axes = all_axes(at_.result().rank());
      axes.erase(axes.begin(), axes.begin() + 2);
      inputs[0] = at_.net.add(
          "Pad", {inputs[0], at_.sizes.vector(pads_), at_.net.scalar(padding, dtype), at_.net.integers(axes)});
    }
    AttributeList attributes = attributes_;
    attributes.insert(attributes.end(), others.begin(), others.end());
    return at_.net.add(op, std::move(inputs), std::move(attributes));
  }

  static Dims per_axis(const Call& call, const char* name) {
    const Dims& given = call.sizes(name);
    return given.size() == 1 ? Dims(call.input(0).rank() - 2, given[0]) : given;
  }

 private:
  Dims per_axis(const char* name) const { return per_axis(at_.call, name); }

  const CoreCall& at_;
  Dims pads_;
  AttributeList attributes_;
  bool pads_first_ = false;
};

Written convolution(const CoreCall& at) {
  const DType dtype = product_type(at);
  Names inputs = {at.input_as(0, dtype), at.input_as(1, dtype)};
  if (at.call.has_input(2)) inputs.push_back(at.input_as(2, dtype));
  const Windows windows(at, slice(at.call.input(1).shape, 2, at.result().rank()), false);
  return at.result_from(windows.apply("Conv", inputs, 0, dtype, {{"group", at.call.integer("groups")}}), dtype);
}

Written integer_matmul(const CoreCall& at) { return at.net.add("MatMulInteger", at.x); }

// Runtimes take only one zero point for the weights, so each filter's is taken off as a multiple of the window's sum.
Written integer_convolution(const CoreCall& at) {
  Net& net = at.net;
  const Type& weights = at.call.input(1);
  const Windows windows(at, slice(weights.shape, 2, weights.rank()), false);
  const auto convolve = [&](const Name& filters) {
    return windows.apply("ConvInteger", {at.x[0], filters, at.call.has_input(2) ? at.x[2] : ""}, 0, weights.dtype,
                         {{"group", at.call.integer("groups")}});
  };
  if (windows.pads_first()) fail(Status::Unsupported, "its padding depends on a size that may vary");
  if (!at.call.has_input(3)) return convolve(at.x[1]);
  const Name sums = convolve(at.sizes.expand(net.scalar(1, weights.dtype), weights.shape));
  const Name zero_points = at.sizes.reshape(at.input_as(3, DType::Int32),
                                            joined({product(at.call.input(3).shape)}, Dims(weights.rank() - 2, 1)));
  return net.add("Sub", {convolve(at.x[1]), net.add("Mul", {sums, zero_points})});
}

Written pool(const CoreCall& at) {
  const bool takes_max = at.call.op().handle == ops::max_pool;
  const DType dtype = is_floating(at.result().dtype) ? product_type(at) : DType::Float64;
  const Dims& shape = at.call.input(0).shape;
  const Dims window = Windows::per_axis(at.call, "window");
  const Name x = at.input_as(0, dtype);
  const auto is_zero = [](const Dim& pad) { return pad.is(0); };
  if (always_equal(window, slice(shape, 2, std::ssize(shape))) &&
      std::ranges::all_of(joined(at.call.sizes("pads_before"), at.call.sizes("pads_after")), is_zero))
    return at.result_from(at.net.add(takes_max ? "GlobalMaxPool" : "GlobalAveragePool", {x}), dtype);
  constexpr size_t kMaxAxes = 3;
  if (window.size() > kMaxAxes) fail(Status::Unsupported, "runtimes pool over at most {} axes", kMaxAxes);
  const Windows windows(at, window, true);
  if (takes_max) return at.result_from(windows.apply("MaxPool", {x}, Scalar::lowest(dtype), dtype), dtype);
  const bool counts_padding = at.call.flag("count_padding");
  Name means = windows.apply("AveragePool", {x}, 0, dtype, {{"count_include_pad", counts_padding ? 1 : 0}});
  if (windows.pads_first() && !counts_padding) {
    const Name ones = at.sizes.expand(at.net.scalar(1, dtype), joined({1, 1}, slice(shape, 2, std::ssize(shape))));
    const Name shares = windows.apply("AveragePool", {ones}, 0, dtype);
    means = at.net.add("Div", {means, at.net.add("Max", {shares, at.net.scalar(info_of(dtype).min_normal, dtype)})});
  }
  return at.result_from(means, dtype);
}

// The axis of a batch of signals is the default at every opset. ONNX divides the inverse by the length.
Written fft(const CoreCall& at) {
  const DType dtype = working_type(at);
  const Dims& shape = at.result().shape;
  const Dim& length = at.result().size(-2);
  const Name signals =
      at.sizes.reshape(at.input_as(0, dtype), {product(slice(shape, 0, std::ssize(shape) - 2)), length, 2});
  Name result = at.net.add("DFT", {signals}, {{"inverse", at.call.flag("inverse") ? 1 : 0}});
  if (at.call.flag("inverse")) result = at.net.add("Mul", {result, at.net.cast(at.sizes.scalar(length), dtype)});
  return at.result_from(at.sizes.reshape(result, shape), dtype);
}

Written bitcast(const CoreCall& at) {
  const DType from = at.call.input(0).dtype;
  const DType to = at.result().dtype;
  if (from != to && !(is_integer(from) && is_integer(to) && info_of(from).bits == info_of(to).bits))
    return std::nullopt;
  return at.input_as(0, to);
}

// ONNX has no assertion, but an index that is out of range fails the run as well.
Written assertion(const CoreCall& at) {
  Net& net = at.net;
  const Name failures =
      net.add("ReduceSum", {net.cast(net.add("Not", {at.input_as(0, DType::Bool)}), DType::Int64)}, {{"keepdims", 0}});
  return net.add("Gather", {net.constant(array_of_scalars({1}, DType::Bool, {1})), failures});
}

bool is_plain_float(const CoreCall& at) {
  return at.call.input(0).dtype == DType::Float32 && at.result().dtype == DType::Float32;
}

Written softmax(const CoreCall& at) {
  if (!is_plain_float(at) || at.result().rank() == 0) return std::nullopt;
  return at.net.add(at.call.op().handle == ops::softmax ? "Softmax" : "LogSoftmax", {at.x[0]}, {{"axis", axis_of(at)}});
}

Written layer_norm(const CoreCall& at) {
  const int64_t axis = axis_of(at);
  const Dims row = slice(at.result().shape, axis, at.result().rank());
  const auto spans_row = [&](size_t input) {
    return at.call.has_input(input) && always_equal(at.call.input(input).shape, row);
  };
  if (!is_plain_float(at) || !spans_row(1) || (at.call.has_input(2) && !spans_row(2))) return std::nullopt;
  return at.net.add(
      "LayerNormalization",
      {at.x[0], at.input_as(1, DType::Float32), at.call.has_input(2) ? at.input_as(2, DType::Float32) : ""},
      {{"axis", axis}, {"epsilon", static_cast<float>(at.call.number("epsilon"))}});
}

// Runtimes fuse these nodes, in this order.
Written gelu(const CoreCall& at) {
  if (!is_plain_float(at)) return std::nullopt;
  Net& net = at.net;
  const Name curve = net.add("Erf", {net.add("Div", {at.x[0], net.scalar(std::numbers::sqrt2, DType::Float32)})});
  const Name doubled = net.add("Mul", {at.x[0], net.add("Add", {curve, net.scalar(1, DType::Float32)})});
  return net.add("Mul", {doubled, net.scalar(0.5, DType::Float32)});
}

}  // namespace

bool is_integer_product(const Call& call) {
  const bool is_matmul = call.op().handle == ops::quantized_matmul;
  if (!is_matmul && call.op().handle != ops::quantized_conv) return false;
  for (size_t i = 0; i < call.input_count(); ++i) {
    if (!call.has_input(i)) continue;
    const Type& type = call.input(i);
    const bool is_byte = type.dtype == DType::UInt8 || type.dtype == DType::Int8;
    if (!is_byte || i > 3 || type.dtype != call.input(i % 2).dtype || (i >= 2 && type.rank() > (i == 2 ? 0 : 1)))
      return false;
  }
  return !is_matmul || (!call.flag("transpose_b") && call.integer("bits") == 0 && call.input(1).rank() == 2);
}

std::optional<Name> write_kernel(const CoreCall& at) {
  // ONNX moves the dtypes that only store values with few of its ops, so they are moved in their compute type.
  if (const DType dtype = at.result().dtype;
      is_storage_only(dtype) && !at.call.op().is_expression() && at.call.op().name != "bitcast") {
    CoreCall wide = at;
    InputTypes types;
    for (size_t i = 0; i < at.x.size(); ++i) {
      types.push_back(at.call.input(i));
      if (types[i]->dtype == dtype) wide.x[i] = at.input_as(i, types[i]->dtype = compute_type(dtype));
    }
    wide.results.front().dtype = compute_type(dtype);
    const Call call(at.call.op(), types, at.call);
    const Written moved = write_kernel({at.net, at.sizes, call, wide.x, wide.results});
    return moved ? Written(at.net.cast(*moved, dtype)) : moved;
  }
  using Write = Written (*)(const CoreCall&);
  static const std::map<ops::Handle, Write> by_handle = {
      {ops::argsort, argsort},
      {ops::average_pool, pool},
      {ops::broadcast_to, [](const CoreCall& on) -> Written { return on.sizes.expand(on.x[0], on.result().shape); }},
      {ops::check_labels, [](const CoreCall& on) -> Written { return on.input_as(0, DType::Int64); }},
      {ops::concat, concat},
      {ops::contiguous, same},
      {ops::convolution, convolution},
      {ops::fft, fft},
      {ops::gelu_erf, gelu},
      {ops::identity, same},
      {ops::integer_list,
       [](const CoreCall& on) -> Written {
         return on.result_from(on.sizes.vector(on.call.sizes("values")), DType::Int64);
       }},
      {ops::layer_norm, layer_norm},
      {ops::log_softmax, softmax},
      {ops::matrix_product, matrix_product},
      {ops::max_pool, pool},
      {ops::narrow, narrow},
      {ops::permute, permute},
      {ops::put, put},
      {ops::quantized_conv, integer_convolution},
      {ops::quantized_matmul, integer_matmul},
      {ops::reshape,
       [](const CoreCall& on) -> Written {
         return always_equal(on.call.input(0).shape, on.result().shape) ? on.x[0]
                                                                        : on.sizes.reshape(on.x[0], on.result().shape);
       }},
      {ops::running_sum, running_sum},
      {ops::searchsorted, searchsorted},
      {ops::sigmoid,
       [](const CoreCall& on) {
         return is_plain_float(on) ? Written(on.net.add("Sigmoid", {on.x[0]})) : std::nullopt;
       }},
      {ops::softmax, softmax},
      {ops::take, take},
      {ops::weighted_take, weighted_take}};
  const OpDecl& op = at.call.op();
  if (op.handle) return by_handle.contains(*op.handle) ? by_handle.at(*op.handle)(at) : std::nullopt;
  if (op.dialect != "core") return std::nullopt;
  if (is_among(op.name, {"after", "check_numerics", "stop_gradient"})) return at.x[0];
  return op.name == "bitcast" ? bitcast(at) : op.name == "Assert" ? assertion(at) : std::nullopt;
}

}  // namespace ndg::core::onnx
