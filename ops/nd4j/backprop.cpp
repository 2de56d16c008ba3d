// ND4J's *_bp and *_grad ops: the gradients of other ops, under its names and with its order of inputs.
#include <algorithm>

#include "ops/autodiff/derived_ops.h"
#include "ops/autodiff/gradient_ops.h"
#include "ops/autodiff/noise.h"
#include "ops/compose.h"
#include "ops/families.h"
#include "ops/nd4j/encoding.h"
#include "ops/nd4j/forms.h"

namespace ndg::core {
namespace {

constexpr int kLast = -1;

// The gradient op of each of these takes the same inputs, and then the gradient of the result.
constexpr std::array kPlainlyDerived = {"Pow",
                                        "add",
                                        "assign",
                                        "avgpool2d",
                                        "avgpool3dnew",
                                        "batchnorm",
                                        "clipbyavgnorm",
                                        "clipbynorm",
                                        "concat",
                                        "conv1d",
                                        "conv2d",
                                        "conv3dnew",
                                        "crelu",
                                        "cube",
                                        "cumprod",
                                        "cumsum",
                                        "deconv2d",
                                        "deconv3d",
                                        "depthwise_conv2d",
                                        "divide",
                                        "dropout",
                                        "elu",
                                        "floordiv",
                                        "floormod",
                                        "hardsigmoid",
                                        "hardtanh",
                                        "im2col",
                                        "layer_norm",
                                        "log_softmax",
                                        "lrelu",
                                        "lrn",
                                        "matmul",
                                        "maximum",
                                        "maxpool3dnew",
                                        "mergeadd",
                                        "mergeavg",
                                        "mergemax",
                                        "minimum",
                                        "mod",
                                        "multiply",
                                        "pnormpool2d",
                                        "prelu",
                                        "rationaltanh",
                                        "realdiv",
                                        "rectifiedtanh",
                                        "relu6",
                                        "reverse",
                                        "reversedivide",
                                        "reversemod",
                                        "reversesubtract",

                                        "selu",
                                        "sigmoid",
                                        "slice",
                                        "softmax",
                                        "squaredsubtract",
                                        "standardize",
                                        "subtract",
                                        "tensormmul",
                                        "thresholdedrelu",
                                        "tile",
                                        "tile_to_shape",
                                        "triu",
                                        "xw_plus_b"};

struct Backprop {
  const OpDecl* forward;
  int upstream_at = kLast;  // This is the position of the upstream gradients among ND4J's inputs.
  // This counts the upstream gradients. If there are none, ones are used.
  std::function<size_t(const Attributes&)> upstream_count = [](const Attributes&) { return 1; };
  std::function<bool(size_t input)> is_wanted = [](size_t) { return true; };
  bool widens_integers = false;  // A loss's labels and weights have gradients even if they are given as integers.
  bool gives_ids = false;        // The op gives its second input, the ids, back where others give zeros.

  Attributes forward_attributes(const Attributes& given) const {
    Attributes attributes(forward->attribute_specs);
    for (size_t i = 0; i < attributes.specs().size(); ++i) attributes.set(i, given.get(attributes.specs()[i].name));
    return attributes;
  }
};

Dims without_ones(Dims shape) {
  shape.erase(std::remove(shape.begin(), shape.end(), Dim(1)), shape.end());
  return shape;
}

// ND4J takes a reduction's gradient with or without the reduced axes.
Var shaped_as(const Var& upstream, const Var& result) {
  if (upstream.rank() == 0) return broadcast_to(upstream, result.shape());
  require(without_ones(upstream.shape()) == without_ones(result.shape()),
          "input 'gradient': expected the shape {}, got {}", result.shape(), upstream.shape());
  return reshape(upstream, result.shape());
}

Vars trace_backprop(const Backprop& how, const Inputs& given, const Call& call) {
  Builder& builder = given.builder;
  Vars x = given.all;
  Vars upstream;
  while (upstream.size() < how.upstream_count(call)) {
    while (!x.empty() && !x.back()) x.pop_back();
    require(x.size() > 1, "input 'gradient' is missing");
    upstream.insert(upstream.begin(), x.back());
    x.pop_back();
  }
  for (Var& input : x) {
    if (how.widens_integers && input && !is_floating(input.dtype())) input = cast(input, given[0].dtype());
  }
  const Attributes attributes = how.forward_attributes(call);
  std::vector<bool> wanted;
  for (const Var& input : x) wanted.push_back(input && how.is_wanted(wanted.size()));
  const OpDecl* forward = how.forward;
  if (forward->masking) {
    x.push_back(builder.call(mask_of(*forward), x, attributes).front());
    forward = &with_mask(*forward, wanted.size());
    wanted.push_back(false);
  }

  Builder apart;
  const Vars results = apart.call(*forward, apart.inputs_like(x), attributes);
  Vars operands = x;
  if (upstream.empty()) operands.push_back(full(builder, results[0].type(), 1));
  require(upstream.size() <= results.size(), "expected at most {} gradients, got {}", results.size(), upstream.size());
  for (size_t i = 0; i < upstream.size(); ++i) operands.push_back(shaped_as(upstream[i], results[i]));

  Vars gradients = builder.call(gradient_of(*forward, wanted, operands.size() - x.size()), operands, attributes);
  for (size_t input = 0, next = 0; input < wanted.size(); ++input) {
    if (!wanted[input]) continue;
    Var& gradient = gradients[next++];
    gradient = builder.call(gradient_or_zeros(), {x[input], gradient}, {}).front();
  }
  if (how.gives_ids) gradients.at(1) = x[1];
  return gradients;
}

// What is left without the upstream gradients is a call of the forward op.
void bind_backprop(const Backprop& how, Nd4jCall& call) {
  // SameDiff forgets the count of segments in a graph that it has loaded, and then gives 0.
  if (how.forward->name.starts_with("unsorted_segment_")) std::erase(call.iargs, 0);
  const OpDecl& forward = *how.forward;
  Attributes flags(forward.attribute_specs);
  for (size_t i = 0; i < forward.attribute_specs.size(); ++i) {
    for (const Nd4jPosition& at : forward.attribute_specs[i].positions) {
      if (at.list == Nd4jPosition::List::BArgs && at.first < std::ssize(call.bargs))
        flags.set(i, bool{call.bargs[at.first]});
      if (forward.attribute_specs[i].name == "parts" && !call.iargs.empty()) flags.set(i, call.iargs[0]);
    }
  }
  const bool axis_is_last = forward.name == "concat" && !call.bargs.empty() && call.bargs[0];
  const auto count = static_cast<ptrdiff_t>(how.upstream_count(flags));
  const ptrdiff_t first =
      how.upstream_at != kLast ? how.upstream_at : std::ssize(call.inputs) - count - (axis_is_last ? 1 : 0);
  require(first >= 0 && first + count <= std::ssize(call.inputs), "input 'gradient' is missing");
  const SmallVector<int> upstream(call.inputs.begin() + first, call.inputs.begin() + first + count);
  call.inputs.erase(call.inputs.begin() + first, call.inputs.begin() + first + count);
  if (forward.nd4j.edit_call) forward.nd4j.edit_call(call);
  for (int position = static_cast<int>(call.inputs.size()) - 1; position >= 0; --position) {
    const auto spec = std::ranges::find(forward.attribute_specs, position, &AttributeSpec::input);
    if (spec != forward.attribute_specs.end()) call.take_input(position, spec->name);
  }
  call.inputs.insert(call.inputs.end(), upstream.begin(), upstream.end());
}

void encode_backprop(const Backprop& how, Nd4jEncoding& call, Node node) {
  SmallVector<int> upstream;
  while (upstream.size() < how.upstream_count(node.attributes) && !node.inputs.empty()) {
    if (node.inputs.back() != kAbsent) upstream.insert(upstream.begin(), node.inputs.back());
    node.inputs.pop_back();
  }
  node.op = how.forward;
  node.attributes = how.forward_attributes(node.attributes);
  call = encode_nd4j(*call.graph, node);
  const ptrdiff_t size = std::ssize(call.inputs);
  const ptrdiff_t last = how.forward->name == "concat" ? std::ssize(node.inputs) : size;
  call.inputs.insert(call.inputs.begin() + std::min(how.upstream_at != kLast ? how.upstream_at : last, size),
                     upstream.begin(), upstream.end());
}

class Declarer {
 public:
  explicit Declarer(Registry& registry) : ops_(registry) {}

  const OpDecl* find(std::string_view name) const { return &ops_.declared(name); }

  OpDecl& declare(const std::string& name, const Backprop& how) {
    const OpDecl& forward = *how.forward;
    const bool has_upstream = how.upstream_count(Attributes(forward.attribute_specs)) > 0;
    OpDecl& op = ops_.declare(
        name, fmt::format(has_upstream ? fmt::runtime("The gradients of the inputs of {}. The last input is the "
                                                      "gradient of its result, or one number for all of that.")
                                       : fmt::runtime("The gradients of the sum of {}."),
                          forward.name));
    op.input_specs = forward.input_specs;
    if (op.input_specs[0].types != TypeSet::Integer) op.input_specs[0].types = TypeSet::Floating;
    if (has_upstream && !op.is_variadic()) {
      op.input_specs.emplace_back(
          "gradient", TypeSet::Floating,
          how.upstream_count(Attributes(forward.attribute_specs)) > 1 ? Arity::Variadic : op.input_specs.back().arity);
    }
    op.size_from_data = borrowed_size_rule(forward, [how](const Call& call) {
      return call.input_count() - std::min(how.upstream_count(call), call.input_count());
    });
    op.attribute_specs = forward.attribute_specs;
    for (AttributeSpec& spec : op.attribute_specs) spec.input = -1;
    for (Sample sample : forward.samples) {
      const size_t count = how.upstream_count(Attributes(forward.attribute_specs, sample.attributes));
      sample.inputs.insert(sample.inputs.end(), count, SampleInput{{}, 0.5, 2});
      op.samples.push_back(std::move(sample));
    }
    return op.behaves(forward.masking ? Behaviour::Random : Behaviour::Pure)
        .irregular_nd4j([how](Nd4jCall& call) { bind_backprop(how, call); })
        .irregular_saving([how](Nd4jEncoding& call, const Node& node) { encode_backprop(how, call, node); })
        .composite([how](const Inputs& x, const Call& call) { return trace_backprop(how, x, call); });
  }

  OpDecl& backprop(const std::string& forward, int upstream_at = kLast) {
    return declare(forward + "_bp", {find(forward), upstream_at});
  }

  void loss_gradient(const std::string& forward, std::optional<size_t> only_input = {}) {
    declare(forward + "_grad", {.forward = find(forward),
                                .upstream_count = [](const Attributes&) { return 0; },
                                .is_wanted = [only_input](size_t input) { return input == only_input.value_or(input); },
                                .widens_integers = !only_input});
  }

 private:
  Registry& ops_;
};

void declare_input_gradient(Registry& registry, const char* name, const OpDecl& convolution) {
  OpDecl& op = registry.declare(name, "The gradient of the input of conv2d, from that input's shape.");
  op.attribute_specs = convolution.attribute_specs;
  op.nd4j.edit_encoding = convolution.nd4j.edit_encoding;
  op.inputs({{"weights", TypeSet::Floating}, {"gradient", TypeSet::Floating}})
      .attributes({attr::integers("input_shape").or_input(0)})
      .composite([how = Backprop{.forward = &convolution, .is_wanted = [](size_t input) { return input == 0; }}](
                     const Inputs& x, const Call& call) {
        const Var image = full(x.builder, {x[1].dtype(), call.sizes("input_shape")}, 0);
        return trace_backprop(how, {x.builder, {image, x[0], x[1]}}, call);
      })
      .sample({SampleInput{{3, 3, 4, 5}}, SampleInput{{2, 5, 6, 6}}}, {{"input_shape", Axes{2, 4, 8, 8}}});
}

// The factors are those by which the gradient is larger than x.
void declare_upsampling_gradient(Registry& registry, int axes) {
  const std::string forward = fmt::format("upsampling{}d", axes);
  Shape larger(axes + 2, 4);
  larger.front() = larger.back() = 2;
  OpDecl& op = registry.declare(forward + "_bp",
                                fmt::format("The gradient of the input of {}, from that of its result.", forward));
  if (axes == 2) op.also({"upsampling_bp"});
  op.inputs({{"x", TypeSet::Floating}, {"gradient", TypeSet::Floating}})
      .attributes({attr::flag("channels_first").iarg(0)})
      .composite([=](const Inputs& x, const Call& call) {
        for (const size_t input : {0, 1}) call.expect_rank(input, axes + 2);
        const int first = call.flag("channels_first") ? 2 : 1;
        Dims factors;
        for (int axis = first; axis < first + axes; ++axis)
          factors.push_back(max(x[1].size(axis) / max(x[0].size(axis), 1), 1));
        const OpDecl& upsampling = Registry::get().at(forward);
        const Attributes attributes(upsampling.attribute_specs,
                                    {{"factors", factors}, {"channels_first", call.get("channels_first")}});
        call.expect_shape(1, x.builder.call(upsampling, {x[0]}, attributes).front().shape());
        return x.builder.call(gradient_of(upsampling, {true}, 1), x.all, attributes);
      })
      .sample({SampleInput{Shape(axes + 2, 2)}, SampleInput{larger}});
}

// ND4J gives the cells that the forward op found, the gradient of the last cell, and that of all the outputs.
void declare_bidirectional_sru_gradient(Registry& registry, const OpDecl& forward) {
  constexpr TypeSet kReal = TypeSet::Floating;
  Sample sample = forward.samples.front();
  sample.inputs.resize(4);
  sample.inputs.insert(sample.inputs.end(), {sample.inputs[0], sample.inputs[3], sample.inputs[0]});
  registry.declare("sru_bi_bp", "The gradients of the first four inputs of sru_bi. cells has no effect.")
      .inputs({{"x", kReal},
               {"weights", kReal},
               {"bias", kReal},
               {"initial_cell", kReal},
               {"cells", kReal},
               {"last_cell_gradient", kReal},
               {"outputs_gradient", kReal},
               optional("mask", kReal)})
      .composite([&forward](const Inputs& x, const Call& call) {
        call.expect_rank(0, 3);
        call.expect_shape(5, x[3].shape());
        call.expect_shape(6, x[0].shape());
        const Dim others = x[0].size(0) - 1;
        const Var last = expand(x[5], 0);
        const Dim half = x[0].size(2) / 2;
        const Var cells = concat(
            {pad_axis(narrow(last, 2, 0, half), 0, others, 0), pad_axis(narrow(last, 2, half, half), 0, 0, others)}, 2);
        return x.builder.call(gradient_of(forward, {true, true, true, true, false}, 2),
                              {x[0], x[1], x[2], x[3], x[7], x[6], cells}, {});
      })
      .samples = {sample};
}

void declare_recurrent_gradients(Registry& registry, Declarer& declarer) {
  declarer.backprop("gru");
  declarer.declare("gruCell_bp",
                   {.forward = declarer.find("gruCell"), .upstream_count = [](const Attributes&) { return 4; }});
  declarer.declare("lstmLayerCellBp", {declarer.find("lstmLayerCell")});
  declare_bidirectional_sru_gradient(registry, *declarer.find("sru_bi"));
}

}  // namespace

void declare_nd4j_backprop(Registry& registry) {
  Declarer declarer(registry);
  for (const char* name : kPlainlyDerived) declarer.backprop(name);
  declarer.backprop("biasadd").also({"BiasAddGrad"});
  declarer.backprop("identity").also({"LinearGrad"});
  declarer.backprop("maxpool2d").also({"MaxPool2D_bp", "MaxPool_bp"});
  declarer.backprop("relu").also({"ReluGrad"});
  declarer.backprop("softplus").also({"SoftplusGrad"});
  declarer.backprop("softsign").also({"SoftsignGrad"});
  declarer.backprop("tanh").also({"TanhGrad"});
  for (const char* name :
       {"reduce_max", "reduce_mean", "reduce_min", "reduce_norm1", "reduce_norm2", "reduce_norm_max", "reduce_prod",
        "reduce_sqnorm", "reduce_stdev", "reduce_sum", "reduce_variance", "strided_slice"})
    declarer.backprop(name, 1);

  declarer.backprop("alpha_dropout").position("seed", iarg(0));

  for (const auto& [name, arrays] :
       {std::pair("dot_product_attention", 3), std::pair("multi_head_dot_product_attention", 7)}) {
    declarer.declare(fmt::format("{}_bp", name),
                     {.forward = declarer.find(name), .upstream_at = arrays, .is_wanted = [arrays](size_t input) {
                        return std::cmp_less(input, arrays);
                      }});
  }
  const auto count_results = [](const Attributes& attributes) {
    return std::ranges::count_if(std::array{"return_sequence", "return_last_output", "return_last_cell"},
                                 [&](const char* flag) { return attributes.flag(flag); });
  };
  OpDecl& lstm =
      declarer.declare("lstmLayer_bp", {.forward = declarer.find("lstmLayer"), .upstream_count = count_results});
  for (const char* input : {"second_gradient", "third_gradient"})
    lstm.input_specs.push_back(optional(input, TypeSet::Floating));
  for (const char* name : {"conv2d_input_bp", "deconv2d_tf"})
    declare_input_gradient(registry, name, *declarer.find("conv2d"));
  declare_recurrent_gradients(registry, declarer);
  for (const int axes : {2, 3}) declare_upsampling_gradient(registry, axes);
  declarer.declare("dynamic_partition_bp",
                   {.forward = declarer.find("dynamic_partition"),
                    .upstream_count = [](const Attributes& each) { return each.integer("parts"); },
                    .gives_ids = true});
  for (const std::string kind : {"max", "mean", "min", "prod", "sqrt_n", "sum"}) {
    declarer.backprop("unsorted_segment_" + kind, 2);
    if (kind != "sqrt_n")
      declarer.declare("segment_" + kind + "_bp",
                       {.forward = declarer.find("segment_" + kind), .gives_ids = kind != "sum"});
  }
  declarer.backprop("reduce_dot", 2);
  declarer.backprop("sconv2d", 1);

  for (const char* name : {"absolute_difference_loss", "cosine_distance_loss", "hinge_loss", "huber_loss", "log_loss",
                           "log_poisson_loss", "mean_pairwssqerr_loss", "mean_sqerr_loss", "sigm_cross_entropy_loss",
                           "softmax_cross_entropy_loss", "softmax_cross_entropy_loss_with_logits"})
    declarer.loss_gradient(name);
  declarer.loss_gradient("sparse_softmax_cross_entropy_loss_with_logits", 1);
  declarer.loss_gradient("ctc_loss", 1);
}

}  // namespace ndg::core
