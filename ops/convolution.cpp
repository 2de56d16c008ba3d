// Convolution and pooling: the general ops over [batch, channels, spatial...], and ND4J's forms of them.
#include "helpers/windows.h"
#include "ir/nd4j_spelling.h"
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/gradients/rules.h"

namespace ndg::core {
namespace {

struct WindowSizes {
  WindowSizes(const Call& call, Dims window)
      : size(std::move(window)),
        strides(per_axis(call, "strides", size.size(), 1)),
        dilations(per_axis(call, "dilations", size.size(), 1)),
        pads_before(per_axis(call, "pads_before", size.size(), 0)),
        pads_after(per_axis(call, "pads_after", size.size(), 0)) {}

  Dims result_shape(const Type& input, const Dim& channels) const {
    Dims shape = {input.size(0), channels};
    for (size_t axis = 0; axis < size.size(); ++axis) {
      const Dim span = (size[axis] - 1) * dilations[axis] + 1;
      const Dim padded = input.shape[axis + 2] + pads_before[axis] + pads_after[axis];
      require(size[axis] > 0 && padded >= span,
              "a window of {} with dilations {} does not fit the input {} with its padding", size, dilations,
              input.shape);
      shape.push_back((padded - span) / strides[axis] + 1);
    }
    return shape;
  }

  helpers::Window numbers() const {
    return {to_shape(size), to_shape(strides), to_shape(dilations), to_shape(pads_before), to_shape(pads_after)};
  }

  Dims size;
  Dims strides;
  Dims dilations;
  Dims pads_before;
  Dims pads_after;
};

WindowSizes window_of_weights(const Call& call) { return {call, slice(call.input(1).shape, 2, call.input(1).rank())}; }
WindowSizes window_of_pool(const Call& call) { return {call, per_axis(call, "window", call.input(0).rank() - 2, 1)}; }

Types convolution_type(const Call& call) {
  call.expect_rank_from(0, 3);
  call.expect_rank(1, call.input(0).rank());
  const Dim& groups = call.size("groups");
  const Dim& filters = call.input(1).size(0);
  require(groups > 0 && filters / groups * groups == filters, "attribute 'groups': expected a divisor of {}, got {}",
          filters, groups);
  require(call.input(0).size(1) == call.input(1).size(1) * groups, "input 'x': expected {} channels, got {}",
          call.input(1).size(1) * groups, call.input(0).size(1));
  if (call.has_input(2)) call.expect_shape(2, {filters});
  return {{call.common_dtype(), window_of_weights(call).result_shape(call.input(0), filters)}};
}

void run_convolution(const Operands& on, const Call& call) {
  helpers::convolve(on.device, window_of_weights(call).numbers(), call.integer("groups"), on.inputs[0], on.inputs[1],
                    call.has_input(2) ? &on.inputs[2] : nullptr, on.outputs[0]);
}

KernelBody pool_kernel(helpers::PoolKind (*kind)(const Call&)) {
  const auto infer = [](const Call& call) -> Types {
    call.expect_rank_from(0, 3);
    return {{call.input(0).dtype, window_of_pool(call).result_shape(call.input(0), call.input(0).size(1))}};
  };
  const auto run = [kind](const Operands& on, const Call& call) {
    helpers::pool(on.device, kind(call), window_of_pool(call).numbers(), on.inputs[0], on.outputs[0]);
  };
  return {.infer = infer, .run = run, .keeps_layout = true};
}

OpDecl& with_window_attributes(OpDecl& op) {
  return op.attributes({attr::integers("strides", 1), attr::integers("dilations", 1), attr::integers("pads_before", 0),
                        attr::integers("pads_after", 0)});
}

void declare_general(Registry& ops) {
  constexpr TypeSet kReal = TypeSet::Floating;
  const NamedAttributes uneven = {{"strides", Axes{2, 1}}, {"pads_before", Axes{0, 1}}, {"pads_after", 1}};
  const auto with = [](NamedAttributes attributes, const char* name, const AttributeValue& value) {
    attributes.emplace_back(name, value);
    return attributes;
  };

  with_window_attributes(
      ops.declare(
          "convolution",
          "The cross-correlation of [batch, channels, spatial...] with [filters, channels / groups, window...]."))
      .not_in_nd4j()
      .inputs({{"x", kReal}, {"weights", kReal}, optional("bias", kReal)})
      .attributes({attr::integer("groups", 1)})
      .kernel({.infer = convolution_type, .run = run_convolution, .keeps_layout = true})
      .gradient(rules::convolution)
      .sample({SampleInput{{2, 4, 9, 8}}, SampleInput{{6, 2, 3, 3}}, SampleInput{{6}}}, with(uneven, "groups", 2))
      .sample({SampleInput{{2, 4, 9}}, SampleInput{{5, 4, 3}}},
              {{"dilations", 2}, {"pads_before", 1}, {"pads_after", 1}})
      .sample({SampleInput{{2, 4, 5, 6, 7}}, SampleInput{{5, 4, 3, 3, 3}}});

  const auto declare_pool = [&](const char* name, const char* doc, TypeSet types,
                                helpers::PoolKind (*kind)(const Call&)) -> OpDecl& {
    return with_window_attributes(ops.declare(name, doc).attributes({attr::integers("window")}))
        .not_in_nd4j()
        .inputs({{"x", types}})
        .kernel(pool_kernel(kind))
        .sample({SampleInput{{2, 4, 9, 8}}}, with(uneven, "window", 3))
        .sample({SampleInput{{2, 4, 9}}}, {{"window", 3}, {"pads_before", 1}, {"pads_after", 1}})
        .sample({SampleInput{{2, 4, 5, 6, 7}}}, {{"window", 2}, {"dilations", 2}});
  };
  declare_pool("max_pool", "The largest element of each window over [batch, channels, spatial...].", TypeSet::Numeric,
               [](const Call&) { return helpers::PoolKind::Max; })
      .gradient(rules::max_pool);
  declare_pool("average_pool", "The mean of each window over [batch, channels, spatial...].", kReal,
               [](const Call& call) {
                 return call.flag("count_padding") ? helpers::PoolKind::AverageWithPadding : helpers::PoolKind::Average;
               })
      .attributes({attr::flag("count_padding")})
      .gradient(rules::average_pool);
}

// Calls a general op on the first input, with ND4J's padding modes and data formats.
Var slide_as_nd4j(const char* op, Vars inputs, const Dims& window, NamedAttributes attributes, const Call& call) {
  enum PaddingMode { Explicit, Same, Causal };
  const size_t axes = window.size();
  const int64_t mode = call.integer("padding_mode");
  require(mode >= Explicit && mode <= Causal, "attribute 'padding_mode': expected 0 to 2, got {}", mode);
  if (call.flag("channels_last")) inputs[0] = move_axis(inputs[0], -1, 1);

  const Dims strides = per_axis(call, "strides", axes, 1);
  const Dims dilations = per_axis(call, "dilations", axes, 1);
  Dims before = mode == Explicit ? per_axis(call, "padding", axes, 0) : Dims(axes);
  Dims after = before;
  for (size_t axis = 0; mode != Explicit && axis < axes; ++axis) {
    const Dim size = inputs[0].shape()[axis + 2];
    const Dim reach = (window[axis] - 1) * dilations[axis];
    const Dim total = max((divide_up(size, strides[axis]) - 1) * strides[axis] + reach + 1 - size, 0);
    before[axis] = mode == Same ? total / 2 : reach;
    after[axis] = max(total - before[axis], 0);
  }
  attributes.insert(attributes.end(),
                    {{"strides", strides}, {"dilations", dilations}, {"pads_before", before}, {"pads_after", after}});
  const Var result = invoke(op, inputs, attributes);
  return call.flag("channels_last") ? move_axis(result, 1, -1) : result;
}

// The weights as [filters, channels, window...].
Var filters_first(const Var& weights, const Call& call) {
  const int64_t format = call.integer("weights_format");
  require(format >= 0 && format <= 2, "attribute 'weights_format': expected 0 to 2, got {}", format);
  Axes order = all_axes(weights.rank());
  if (format != 1) std::rotate(order.begin() + (format == 0 ? 0 : 1), order.end() - (format == 0 ? 2 : 1), order.end());
  if (format == 0) std::swap(order[0], order[1]);
  return permute(weights, order);
}

Var convolve_as_nd4j(const Inputs& x, const Call& call, int64_t axes, bool depthwise) {
  call.expect_rank(0, axes + 2);
  call.expect_rank(1, axes + 2);
  Var weights = filters_first(x[1], call);
  const Dims window = slice(weights.shape(), 2, axes + 2);
  const Dims stated = call.has("window") ? per_axis(call, "window", axes, -1) : window;
  for (int64_t axis = 0; axis < axes; ++axis) {
    require(stated[axis] <= 0 || stated[axis] == window[axis],
            "input 'weights': expected a window of {}, got {} from the shape {}", stated, window, x[1].shape());
  }
  const Dim groups = depthwise ? weights.size(1) : 1;
  if (depthwise) {
    Axes order = all_axes(axes + 2);
    std::swap(order[0], order[1]);
    weights = reshape(permute(weights, order), joined({groups * weights.size(0), 1}, window));
  }
  const Var bias = x[2] ? reshape(x[2], {product(x[2].shape())}) : Var();
  return slide_as_nd4j("convolution", {x[0], weights, bias}, window, {{"groups", groups}}, call);
}

// ND4J needs the window stated. Where the weights do not show it either, it is -1.
void spell_window(Nd4jSpelling& call, const Node& node, int axes) {
  if (node.attributes.has("window")) return;
  std::erase_if(call.named, [](const auto& each) { return each.first == "window"; });
  const ValueId weights = node.inputs.size() > 1 ? node.inputs[node.op->name == "conv2d_input_bp" ? 0 : 1] : kAbsent;
  const Dims shape = weights != kAbsent ? call.graph->values[weights].shape.value_or(Dims()) : Dims();
  const int64_t format = node.attributes.integer("weights_format");
  const int first = format == 0 ? 0 : format == 1 ? 2 : 1;
  for (int axis = 0; axis < axes; ++axis)
    call.iargs[axis] = std::ssize(shape) == axes + 2 ? shape[first + axis].value() : -1;
}

OpDecl& declare_nd4j_window(Registry& ops, const char* name, const std::string& doc, int axes) {
  return ops
      .declare(name,
               doc + " padding_mode is 0 for the padding given, 1 for as much as keeps the size, and 2 for causal.")
      .attributes({attr::integers("window").iargs(0, axes).optional(), attr::integers("strides", 1).iargs(axes, axes),
                   attr::integers("padding", 0).iargs(2 * axes, axes),
                   attr::integers("dilations", 1).iargs(3 * axes, axes),
                   attr::integer("padding_mode", 0).iarg(4 * axes)});
}

OpDecl& declare_nd4j_convolution(Registry& ops, const char* name, const char* doc, int axes, bool depthwise) {
  constexpr TypeSet kReal = TypeSet::Floating;
  const auto around = [&](const Shape& before, int64_t size, const Shape& after) {
    Shape shape = before;
    shape.insert(shape.end(), axes, size);
    shape.insert(shape.end(), after.begin(), after.end());
    return SampleInput{shape};
  };
  return declare_nd4j_window(
             ops, name,
             fmt::format("{} weights_format is 0 for [window..., channels, filters], 1 for [filters, channels, "
                         "window...] and 2 for [filters, window..., channels].",
                         doc),
             axes)
      .inputs({{"x", kReal}, {"weights", kReal}, optional("bias", kReal)})
      .attributes(
          {attr::flag("channels_last").iarg(4 * axes + 1), attr::integer("weights_format", 0).iarg(4 * axes + 2)})
      .irregular_saving([axes](Nd4jSpelling& call, const Node& node) { spell_window(call, node, axes); })
      .composite([=](const Inputs& x, const Call& call) { return convolve_as_nd4j(x, call, axes, depthwise); })
      .sample({around({2, 4}, 7, {}), around({}, 3, {4, 5}), SampleInput{{depthwise ? 20 : 5}}}, {{"padding", 1}})
      .sample({around({2}, 6, {4}), around({5}, 3, {4})},
              {{"strides", 2}, {"padding_mode", 1}, {"channels_last", true}, {"weights_format", 2}});
}

OpDecl& declare_nd4j_pool(Registry& ops, const char* name, int axes, bool averages) {
  const char* general = averages ? "average_pool" : "max_pool";
  Shape shape(axes + 2, 7);
  shape[0] = 2;
  OpDecl& op = declare_nd4j_window(ops, name, fmt::format("{} in {} dimensions.", general, axes), axes);
  if (averages) op.attributes({attr::flag("count_padding").iarg(4 * axes + 1)});
  return op.inputs({{"x", averages ? TypeSet::Floating : TypeSet::Numeric}})
      .attributes({attr::flag("channels_last").iarg(4 * axes + 2)})
      .composite([=](const Inputs& x, const Call& call) {
        call.expect_rank(0, axes + 2);
        const Dims window = per_axis(call, "window", axes, 1);
        NamedAttributes attributes = {{"window", window}};
        if (averages) attributes.emplace_back("count_padding", call.get("count_padding"));
        return slide_as_nd4j(general, {x[0]}, window, attributes, call);
      })
      .sample({SampleInput{shape}}, {{"window", 3}, {"padding", 1}})
      .sample({SampleInput{shape}}, {{"window", 2}, {"strides", 2}, {"padding_mode", 1}, {"channels_last", true}});
}

}  // namespace

void declare_convolution(Registry& ops) {
  declare_general(ops);
  declare_nd4j_convolution(ops, "conv2d", "convolution in 2 dimensions.", 2, false);
  declare_nd4j_convolution(ops, "conv3dnew", "convolution in 3 dimensions.", 3, false);
  declare_nd4j_convolution(ops, "depthwise_conv2d", "conv2d in which each channel has filters of its own.", 2, true);
  declare_nd4j_pool(ops, "maxpool2d", 2, false).also({"MaxPool", "MaxPool2D", "maxpool"});
  declare_nd4j_pool(ops, "avgpool2d", 2, true).also({"AvgPool", "AvgPool2D", "avgpool"});
  declare_nd4j_pool(ops, "maxpool3dnew", 3, false);
  declare_nd4j_pool(ops, "avgpool3dnew", 3, true);
}

}  // namespace ndg::core
