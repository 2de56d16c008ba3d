// Convolution and pooling over [batch, channels, spatial...].
#include "ops/autodiff/rules.h"
#include "ops/axes.h"
#include "ops/families.h"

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

Types pool_type(const Call& call) {
  call.expect_rank_from(0, 3);
  return {{call.input(0).dtype, window_of_pool(call).result_shape(call.input(0), call.input(0).size(1))}};
}

OpDecl& with_window_attributes(OpDecl& op) {
  return op.attributes({attr::integers("strides", 1), attr::integers("dilations", 1), attr::integers("pads_before", 0),
                        attr::integers("pads_after", 0)});
}

}  // namespace

void declare_conv_pool(Registry& registry) {
  constexpr TypeSet kReal = TypeSet::Floating;
  const NamedAttributes uneven = {{"strides", Axes{2, 1}}, {"pads_before", Axes{0, 1}}, {"pads_after", 1}};
  const auto with = [](NamedAttributes attributes, const char* name, const AttributeValue& value) {
    attributes.emplace_back(name, value);
    return attributes;
  };

  with_window_attributes(
      registry.declare(
          "convolution",
          "The cross-correlation of [batch, channels, spatial...] with [filters, channels / groups, window...]."))
      .inputs({{"x", kReal}, {"weights", kReal}, optional("bias", kReal)})
      .attributes({attr::integer("groups", 1)})
      .kernel({.infer = convolution_type, .keeps_layout = true})
      .gradient(rules::convolution)
      .known_as(ops::convolution)
      .precision(PrecisionClass::Accumulated)
      .sample({SampleInput{{2, 4, 9, 8}}, SampleInput{{6, 2, 3, 3}}, SampleInput{{6}}}, with(uneven, "groups", 2))
      .sample({SampleInput{{2, 4, 9}}, SampleInput{{5, 4, 3}}},
              {{"dilations", 2}, {"pads_before", 1}, {"pads_after", 1}})
      .sample({SampleInput{{2, 4, 5, 6, 7}}, SampleInput{{5, 4, 3, 3, 3}}});

  const auto declare_pool = [&](const char* name, const char* doc, TypeSet types) -> OpDecl& {
    return with_window_attributes(registry.declare(name, doc).attributes({attr::integers("window")}))
        .inputs({{"x", types}})
        .kernel({.infer = pool_type, .keeps_layout = true})
        .precision(PrecisionClass::OfInput)
        .sample({SampleInput{{2, 4, 9, 8}}}, with(uneven, "window", 3))
        .sample({SampleInput{{2, 4, 9}}}, {{"window", 3}, {"pads_before", 1}, {"pads_after", 1}})
        .sample({SampleInput{{2, 4, 5, 6, 7}}}, {{"window", 2}, {"dilations", 2}});
  };
  declare_pool("max_pool", "The largest element of each window over [batch, channels, spatial...].", TypeSet::Numeric)
      .gradient(rules::max_pool)
      .known_as(ops::max_pool);
  declare_pool("average_pool", "The mean of each window over [batch, channels, spatial...].", kReal)
      .attributes({attr::flag("count_padding")})
      .gradient(rules::average_pool)
      .known_as(ops::average_pool);
}

}  // namespace ndg::core
