#include "ops/autodiff/gradient_ops.h"

#include <sstream>

#include "ir/retrace.h"
#include "loops/derivative.h"
#include "ops/autodiff/derived_ops.h"
#include "ops/autodiff/noise.h"
#include "ops/autodiff/pieces.h"
#include "ops/autodiff/reverse_mode.h"
#include "ops/compose.h"

namespace ndg::core {
namespace {

constexpr const char* kGradientOf = "gradient of ";

bool is_real(const Var& gradient) { return gradient && is_floating(gradient.dtype()); }
Var none(Builder& builder) { return full(builder, {DType::Bool, {}}, false); }

// Returns the expression for one input's gradient, at each index of an expression's loop.
const OpDecl& derivative_of(const OpDecl& op, size_t input, size_t inputs, size_t outputs) {
  return derived_op(op, fmt::format("derivative {} {} {}", input, inputs, outputs), inputs + outputs,
                    [&](OpDecl& derived) {
                      derived.name = fmt::format("{}'{}", op.name, input);
                      derived.expression([&op, input, inputs](Terms& x, const Call& call) {
                        const Loop forward = trace_expression(forward_call(op, call, inputs));
                        std::vector<Upstream> upstream;
                        for (size_t i = inputs; i < call.input_count(); ++i) {
                          if (call.has_input(i)) upstream.push_back({i - inputs, i, call.input(i).dtype});
                        }
                        x.stretch_to(forward.shape);
                        return x.evaluate(derivative(forward.program, input, upstream).value());
                      });
                    });
}

bool reads(const Program& program, size_t input) {
  return std::ranges::any_of(program.instructions, [&](const Instruction& each) {
    return each.primitive == Primitive::Input && each.immediate == input;
  });
}

Var expression_gradient(const Backward& at, size_t input) {
  const Loop loop = trace_expression(at.call);
  Dims row_shape = loop.shape;
  for (size_t axis = 0; axis < row_shape.size(); ++axis) {
    if (loop.program.reduced_axes[axis]) row_shape[axis] = 1;
  }
  const std::vector<bool> is_row_value = loop.program.row_values();
  Vars operands = at.x;
  std::vector<Upstream> upstream;
  for (size_t output = 0; output < at.dy.size(); ++output) {
    const Var& dy = at.dy[output];
    if (dy) upstream.push_back({output, operands.size(), dy.dtype()});
    operands.push_back(dy && is_row_value[loop.program.outputs[output]] ? reshape(dy, row_shape) : dy);
  }
  const std::optional<Program> slope = derivative(loop.program, input, upstream);
  if (!slope) return {};
  if (loop.program.uses(Domain::Random)) fail(Status::Unsupported, "it has no gradient, as it is random");
  if (slope->instructions.size() == 1 && slope->instructions[0].primitive == Primitive::Input)
    return broadcast_to(operands[slope->instructions[0].immediate], loop.shape);
  // An input that is not read gives only its type, so that it need not be kept until the backward pass.
  for (size_t i = 0; i < at.x.size(); ++i) {
    if (at.x[i] && !reads(*slope, i)) operands[i] = broadcast_to(number_like(at.x[i], 0), at.x[i].shape());
  }
  const OpDecl& op = derivative_of(at.call.op(), input, at.x.size(), at.dy.size());
  return broadcast_to(at.x[input].builder().call(op, operands, at.call).front(), loop.shape);
}

// Undoes broadcasting and promotion.
Var fitted_to(const Var& gradient, const Var& x) {
  const int64_t added = gradient.rank() - x.rank();
  Axes axes;
  for (int64_t axis = 0; axis < gradient.rank(); ++axis) {
    if (axis < added || gradient.size(axis) != x.size(axis - added)) axes.push_back(axis);
  }
  const Var summed = axes.empty() ? gradient : invoke("reduce_sum", {gradient}, {{"axes", axes}, {"keep_dims", true}});
  return cast(reshape(summed, x.shape()), x.dtype());
}

Vars primitive_gradients(Builder& builder, const Call& call, const Vars& x, const std::vector<size_t>& wanted,
                         Vars dy) {
  const OpDecl& op = call.op();
  if (!op.gradient_rule && op.joint_gradient_rule == nullptr && !op.is_expression())
    fail(Status::Unsupported, "{} has no gradient", op.name);
  const Vars y = builder.call(op, x, call);
  dy.resize(y.size());
  for (size_t i = 0; i < dy.size(); ++i) dy[i] = is_real(dy[i]) && is_real(y[i]) ? cast(dy[i], y[i].dtype()) : Var();
  Vars gradients(wanted.size());
  if (std::ranges::none_of(dy, is_real)) return gradients;
  const Backward at{call, x, y, dy};
  const Vars of_all = op.joint_gradient_rule != nullptr ? op.joint_gradient_rule(at) : Vars();
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!is_real(x[wanted[i]])) continue;
    const Var gradient = !of_all.empty()    ? of_all[wanted[i]]
                         : op.gradient_rule ? op.gradient_rule(at, wanted[i])
                                            : expression_gradient(at, wanted[i]);
    if (gradient) gradients[i] = fitted_to(gradient, x[wanted[i]]);
  }
  return gradients;
}

// The forward work is traced again. A plan then merges it with the first.
Vars composite_gradients(Builder& builder, const Call& call, const Vars& x, const std::vector<size_t>& wanted,
                         const Vars& dy) {
  RuleKeeper apart;
  const Vars inputs = apart.inputs_like(x);
  const Vars upstream = apart.inputs_like(dy);
  Graph graph = apart.finish(apart.call(call.op(), inputs, call));

  ValueIds sources;
  for (const size_t input : wanted) {
    require(static_cast<bool>(inputs[input]), "input {} is missing", input);
    sources.push_back(inputs[input].id());
  }
  ReverseMode reverse(graph, sources);
  for (size_t i = 0; i < std::min(upstream.size(), graph.outputs.size()); ++i)
    reverse.seed(graph.outputs[i], upstream[i].id());
  reverse.run();
  graph.outputs.clear();
  for (const ValueId source : sources) graph.outputs.push_back(reverse.gradient(source));
  if (std::ranges::any_of(graph.nodes_leading_to(graph.outputs), &Node::is_random))
    fail(Status::Unsupported, "it has no gradient, as it is random");
  Vars operands;
  for (const Vars* given : {&x, &dy}) std::ranges::copy_if(*given, std::back_inserter(operands), &Var::operator bool);
  return retrace(builder, graph, operands, graph.outputs);
}

Var sum_of_gradients(const Inputs& x, const Call& /*call*/) {
  Var total;
  for (const Var& part : x.all) total = !is_real(part) ? total : total ? total + part : part;
  return total ? total : none(x.builder);
}

Var or_zeros(const Inputs& x, const Call& /*call*/) {
  // A loop of no steps does not know the shape of what it would have stacked.
  const bool is_given = is_real(x[0]) && is_real(x[1]) && product(x[0].shape()) > 0;
  return is_given ? cast(x[1], x[0].dtype()) : full(x.builder, x[0].type(), 0);
}

Var seed(const Inputs& x, const Call& call) {
  if (!is_real(x[0])) return none(x.builder);
  if (!x[1]) return full(x.builder, x[0].type(), 1);
  call.expect_shape(1, x[0].shape());
  return cast(x[1], x[0].dtype());
}

Var refuse_sources(const Backward& /*at*/, size_t input) {
  if (input > 0) fail(Status::Unsupported, "it has no gradient, as it is random");
  return {};
}

}  // namespace

const OpDecl& gradient_of(const OpDecl& op, const std::vector<bool>& wanted, size_t outputs) {
  std::vector<size_t> chosen;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i]) chosen.push_back(i);
  }
  const auto trace = [&op, chosen, inputs = wanted.size(), outputs](const Inputs& given, const Call& call) {
    Vars x = given.all;
    x.resize(inputs + outputs);
    const Vars dy(x.begin() + inputs, x.end());
    x.resize(inputs);
    Vars gradients(chosen.size());
    if (std::ranges::any_of(dy, is_real) && std::ranges::any_of(chosen, [&](size_t i) { return is_real(x[i]); })) {
      const bool is_traced = std::holds_alternative<CompositeBody>(op.body) && !op.gradient_rule;
      const Call forward = forward_call(op, call, inputs);
      gradients = is_traced ? composite_gradients(given.builder, forward, x, chosen, dy)
                            : primitive_gradients(given.builder, forward, x, chosen, dy);
    }
    for (Var& gradient : gradients) gradient = gradient ? gradient : none(given.builder);
    return gradients;
  };
  std::string flags;
  for (const bool is_wanted : wanted) flags += is_wanted ? '1' : '0';
  return derived_op(op, fmt::format("gradient {} {}", outputs, flags), wanted.size() + outputs, [&](OpDecl& derived) {
    derived.name = kGradientOf + op.name;
    derived.traits.is_gradient = true;
    derived.composite(trace);
    const size_t inputs = wanted.size();
    if (op.size_from_data && inputs <= op.size_from_data->max_inputs)
      derived.size_from_data = borrowed_size_rule(op, [inputs](const Call&) { return inputs; });
  });
}

size_t forward_input_count(const OpDecl& gradient) {
  return gradient.derivation.size() - gradient.derivation.rfind(' ') - 1;
}

bool is_from_gradient(const Node& node) {
  return node.source_op.starts_with(kGradientOf) ||
         std::ranges::any_of(gradient_helpers().all(), [&](const OpDecl& helper) {
           return helper.name == node.source_op && &helper != &saved_draw();
         });
}

const Registry& gradient_helpers() {
  static const Registry* const all = [] {
    auto* registry = new Registry;
    registry->declare("sum of gradients", "").inputs({variadic("gradients")}).composite(sum_of_gradients);
    registry->declare("own places", "").inputs({{"value", TypeSet::Any}}).composite(number_positions);
    registry->declare("gradient from pieces", "").inputs({variadic("values")}).composite(scatter_pieces);
    registry->declare("gradient", "").inputs({"value", optional("gradient")}).composite(or_zeros);
    registry->declare("upstream gradient", "").inputs({{"value", TypeSet::Any}, optional("upstream")}).composite(seed);
    registry->declare("recorded draw", "")
        .inputs({variadic("values", TypeSet::Any)})
        .composite([](const Inputs& x, const Call&) { return x[0]; })
        .gradient(refuse_sources);
    registry->build_indexes();
    return registry;
  }();
  return *all;
}

const OpDecl& derive(const OpDecl& op, std::string_view derivation) {
  constexpr size_t kMaxOutputs = 1 << 16;
  std::istringstream words{std::string(derivation)};
  std::string kind;
  std::string flags;
  size_t count = 0;
  words >> kind >> count >> flags;
  if (kind == "mask" && op.masking) return mask_of(op);
  if (kind == "masked" && op.masking && count <= op.input_specs.size()) return with_mask(op, count);
  if (kind == "pieces" && op.traits.is_gradient) return in_pieces(op);
  require(kind == "gradient" && count <= kMaxOutputs, "no op is derived from {} by {:?}", op.name, derivation);
  std::vector<bool> wanted;
  for (const char flag : flags) wanted.push_back(flag == '1');
  return gradient_of(op, wanted, count);
}

bool is_differentiable(const OpDecl& op) {
  if (op.masking) return true;
  const auto found = std::ranges::find_if(op.samples, [&](const Sample& each) {
    return !op.sizes_depend_on_data(Attributes(op.attribute_specs, each.attributes), each.inputs.size());
  });
  if (found == op.samples.end()) return false;
  const Sample& sample = *found;
  const Attributes attributes(op.attribute_specs, sample.attributes);
  try {
    Builder builder;
    Vars operands;
    std::vector<bool> wanted;
    for (const std::optional<SampleInput>& input : sample.inputs) {
      operands.push_back(input ? builder.input({input->dtype.value_or(DType::Float32), to_dims(input->shape)}) : Var());
      wanted.push_back(input.has_value());
    }
    const Vars results = builder.call(op, operands, attributes);
    operands.insert(operands.end(), results.begin(), results.end());
    return std::ranges::any_of(builder.call(gradient_of(op, wanted, results.size()), operands, attributes), is_real);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace ndg::core
