// ND4J's lstmLayer and its cell: an LSTM with peepholes, in one direction or both.
#include "ops/families.h"
#include "ops/nd4j/encoding.h"
#include "ops/nd4j/rnn/cells.h"

namespace ndg::core {
namespace {

enum Input : size_t { Sequence, InputWeights, RecurrentWeights, Bias, Lengths, InitialOutput, InitialCell, Peepholes };
enum DataFormat { TimeBatchFeatures, BatchTimeFeatures, BatchFeaturesTime, TimeDirectionBatchFeatures };
enum Direction { Forward, Backward, BothSummed, BothJoined, BothStacked };
enum Activation {
  Tanh,
  Relu,
  Sigmoid,
  Affine,
  LeakyRelu,
  ThresholdedRelu,
  ScaledTanh,
  HardSigmoid,
  Elu,
  Softsign,
  Softplus
};

constexpr std::array<std::string_view, 3> kActivationRoles = {"gate", "cell", "output"};

Var activate(const Var& x, const Call& call, const std::string& role) {
  const Scalar alpha = call.scalar(role + "_alpha");
  const Scalar beta = call.scalar(role + "_beta");
  switch (const int64_t activation = call.integer(role + "_activation")) {
    case Tanh: return invoke("tanh", {x});
    case Relu: return invoke("relu", {x});
    case Sigmoid: return invoke("sigmoid", {x});
    case Affine: return x * alpha + beta;
    case LeakyRelu: return invoke("lrelu", {x}, {{"alpha", alpha}});
    case ThresholdedRelu: return invoke("thresholdedrelu", {x}, {{"cutoff", alpha}});
    case ScaledTanh: return invoke("tanh", {x * beta}) * alpha;
    case HardSigmoid: return invoke("hardsigmoid", {x});
    case Elu: return invoke("elu", {x}, {{"alpha", alpha}});
    case Softsign: return invoke("softsign", {x});
    case Softplus: return invoke("softplus", {x});
    default: fail(Status::InvalidArgument, "attribute '{}_activation': expected 0 to 10, got {}", role, activation);
  }
}

struct State {
  Var output;
  Var cell;
};

// Runs one direction of an LSTM, whose inputs have no axis for the direction.
class Lstm {
 public:
  Lstm(Inputs x, const Call& call) : x_(std::move(x)), call_(call), units_(x_[RecurrentWeights].size(0)) {}

  // `sequence` is [time, batch, features] and `active` [time, batch, 1], if there is one. The results are the outputs
  // of all steps, and the last output and cell.
  Vars run(const Var& sequence, const Var& active) const {
    Var from_inputs = matmul(sequence, x_[InputWeights]);
    if (x_[Bias]) from_inputs = from_inputs + x_[Bias];
    const Var zeros = full(x_.builder, {sequence.dtype(), {sequence.size(1), units_}}, 0);
    const Vars initial = {x_[InitialOutput] ? x_[InitialOutput] : zeros, x_[InitialCell] ? x_[InitialCell] : zeros};

    const Vars results =
        x_.builder.scan(initial, active ? Vars{from_inputs, active} : Vars{from_inputs}, [&](const Vars& now) {
          const State next = step({now[0], now[1]}, now[2]);
          if (!active) return Vars{next.output, next.cell, next.output};
          return Vars{select(now[3], next.output, now[0]), select(now[3], next.cell, now[1]),
                      select(now[3], next.output, zeros)};
        });
    if (!active) return {results[2], results[0], results[1]};
    const Var ran = invoke("any", {active}, {{"axes", 0}});
    return {results[2], select(ran, results[0], zeros), select(ran, results[1], zeros)};
  }

 private:
  Var part(const Var& packed, int64_t number) const { return gate_of(packed, number, units_); }

  State step(const State& state, const Var& from_input) const {
    const Var sums = from_input + matmul(state.output, x_[RecurrentWeights]);
    const auto gate = [&](int64_t number, int64_t peephole, const Var& cell) {
      const Var sum = part(sums, number);
      return activate(x_[Peepholes] ? sum + cell * part(x_[Peepholes], peephole) : sum, call_, "gate");
    };
    const Var cell =
        clipped(gate(1, 1, state.cell) * state.cell + gate(0, 0, state.cell) * activate(part(sums, 2), call_, "cell"),
                call_.number("cell_clip"));
    return {gate(3, 2, cell) * activate(cell, call_, "output"), cell};
  }

  Inputs x_;
  const Call& call_;
  Dim units_;
};

void check_shapes(const Var& sequence, bool both_ways, const Inputs& x, const Call& call) {
  call.expect_rank(RecurrentWeights, both_ways ? 3 : 2);
  const Dim units = x[RecurrentWeights].size(-2);
  const auto expect = [&](Input input, const Dims& shape) {
    if (x[input]) call.expect_shape(input, both_ways && input != Lengths ? joined({2}, shape) : shape);
  };
  expect(InputWeights, {sequence.size(2), units * 4});
  expect(RecurrentWeights, {units, units * 4});
  expect(Bias, {units * 4});
  expect(Lengths, {sequence.size(1)});
  expect(InitialOutput, {sequence.size(1), units});
  expect(InitialCell, {sequence.size(1), units});
  expect(Peepholes, {units * 3});
}

Vars run_direction(const Var& sequence, int64_t direction, int64_t side, const Inputs& x, const Call& call) {
  Inputs own = x;
  for (size_t input = InputWeights; input < own.all.size(); ++input) {
    if (!x[input] || input == Lengths) continue;
    own.all[input] = cast(direction >= BothSummed ? pick(x[input], 0, side) : x[input], sequence.dtype());
  }
  const bool backward = direction == Backward || side == 1;
  const auto in_order = [&](const Var& steps) { return backward ? invoke("reverse", {steps}, {{"axes", 0}}) : steps; };
  Var active;
  if (x[Lengths]) {
    active = invoke("less", {along_axis(count_to(x.builder, sequence.size(0)), 0, 3), along_axis(x[Lengths], 1, 3)});
    // Going backward alone, ND4J takes a short sequence to lie at the end.
    if (side == 1) active = in_order(active);
  }
  Vars results = Lstm(own, call).run(in_order(sequence), active);
  results[0] = in_order(results[0]);
  return results;
}

Vars lstm_layer(const Inputs& x, const Call& call) {
  const int64_t format = call.integer("data_format");
  const int64_t direction = call.integer("direction");
  require(format >= 0 && format <= TimeDirectionBatchFeatures, "attribute 'data_format': expected 0 to 3, got {}",
          format);
  require(direction >= 0 && direction <= BothStacked, "attribute 'direction': expected 0 to 4, got {}", direction);
  require(direction != BothStacked || format == TimeDirectionBatchFeatures,
          "a direction of 4 needs a data_format of 3, got {}", format);
  call.expect_rank(Sequence, 3);
  const Var sequence = permute(x[Sequence], format == BatchTimeFeatures   ? Axes{1, 0, 2}
                                            : format == BatchFeaturesTime ? Axes{2, 0, 1}
                                                                          : Axes{0, 1, 2});
  check_shapes(sequence, direction >= BothSummed, x, call);

  Vars results = run_direction(sequence, direction, 0, x, call);
  if (direction >= BothSummed) {
    const Vars backward = run_direction(sequence, direction, 1, x, call);
    if (direction == BothSummed) results[0] = results[0] + backward[0];
    if (direction == BothJoined) results[0] = invoke("concat", {results[0], backward[0]}, {{"axis", 2}});
    if (direction == BothStacked) results[0] = invoke("stack", {results[0], backward[0]}, {{"axis", 1}});
    for (size_t i : {1, 2}) results[i] = invoke("stack", {results[i], backward[i]});
  }
  if (format == BatchTimeFeatures) results[0] = permute(results[0], {1, 0, 2});
  if (format == BatchFeaturesTime) results[0] = permute(results[0], {1, 2, 0});

  Vars wanted;
  for (size_t i = 0; const char* flag : {"return_sequence", "return_last_output", "return_last_cell"}) {
    if (call.flag(flag)) wanted.push_back(results[i]);
    ++i;
  }
  require(!wanted.empty(), "at least one of return_sequence, return_last_output and return_last_cell must be set");
  return wanted;
}

std::vector<std::string> parameters_of(size_t role, int64_t activation) {
  std::vector<std::string> names;
  if ((activation >= Affine && activation <= ScaledTanh) || activation == Elu)
    names.push_back(fmt::format("{}_alpha", kActivationRoles.at(role)));
  if (activation == Affine || activation == ScaledTanh)
    names.push_back(fmt::format("{}_beta", kActivationRoles.at(role)));
  return names;
}

// Only the activations that have an alpha or a beta are given one. They are in the iargs from `first`.
void bind_activation_parameters(Nd4jCall& call, size_t first) {
  size_t next = 1;
  for (size_t role = 0; role < kActivationRoles.size() && role + first < call.iargs.size(); ++role) {
    for (const std::string& name : parameters_of(role, call.iargs[role + first])) {
      if (next < call.targs.size()) call.named.emplace_back(name, call.targs[next++]);
    }
  }
}

void encode_activation_parameters(Nd4jEncoding& call, const Node& node, size_t first) {
  for (size_t role = 0; role < kActivationRoles.size(); ++role) {
    for (const std::string& name : parameters_of(role, call.iargs[role + first]))
      call.targs.push_back(node.attributes.scalar(name));
  }
  call.named.clear();
}

// Flags say which optional inputs there are.
void bind_lstm_arguments(Nd4jCall& call) {
  for (size_t input = Bias; input <= Peepholes && input - Bias < call.bargs.size(); ++input) {
    if (!call.bargs[input - Bias]) {
      if (input <= call.inputs.size()) call.inputs.insert(call.inputs.begin() + static_cast<ptrdiff_t>(input), kAbsent);
    } else {
      require(input < call.inputs.size(), "bargs[{}] promises an input that is missing", input - Bias);
    }
  }
  bind_activation_parameters(call, 2);
}

void encode_lstm_arguments(Nd4jEncoding& call, const Node& node) {
  for (size_t flag = 0; const bool is_given : call.drop_absent(Bias, Peepholes - Bias + 1))
    call.bargs[flag++] = is_given;
  encode_activation_parameters(call, node, 2);
}

Vars lstm_layer_cell(const Inputs& x, const Call& call) {
  require(x[InitialOutput - 1] && x[InitialCell - 1], "input 'initial_output' or 'initial_cell' is missing");
  call.expect_rank_from(Sequence, 1);
  const auto as_batch = [&](const Var& each) { return x[Sequence].rank() == 1 ? expand(each, 0) : each; };
  NamedAttributes attributes = {{"return_sequence", false}, {"return_last_output", true}, {"return_last_cell", true}};
  for (const AttributeSpec& spec : call.specs()) attributes.emplace_back(spec.name, call.get(spec.name));
  Vars results = invoke_all(x.builder, "lstmLayer",
                            {expand(as_batch(x[0]), 0), x[1], x[2], x[3], Var(), as_batch(x[4]), as_batch(x[5]), x[6]},
                            attributes);
  for (Var& result : results) result = reshape(result, x[4].shape());
  return results;
}

void bind_cell_arguments(Nd4jCall& call) {
  if (!call.bargs.empty() && !call.bargs[0] && call.inputs.size() > Bias)
    call.inputs.insert(call.inputs.begin() + Bias, kAbsent);
  bind_activation_parameters(call, 0);
}

void encode_cell_arguments(Nd4jEncoding& call, const Node& node) {
  const std::vector<bool> is_given = call.drop_absent(Bias, 4);
  call.bargs = std::vector<bool>{is_given.front(), is_given.back()};
  encode_activation_parameters(call, node, 0);
}

OpDecl& with_activation_attributes(OpDecl& op, int first) {
  return op.attributes({attr::integer("gate_activation", int64_t{Sigmoid}).iarg(first),
                        attr::integer("cell_activation", int64_t{Tanh}).iarg(first + 1),
                        attr::integer("output_activation", int64_t{Tanh}).iarg(first + 2),
                        attr::number("cell_clip", 0).targ(0), attr::number("gate_alpha", 0),
                        attr::number("gate_beta", 0), attr::number("cell_alpha", 0), attr::number("cell_beta", 0),
                        attr::number("output_alpha", 0), attr::number("output_beta", 0)});
}

}  // namespace

void declare_nd4j_lstm_layer(Registry& registry) {
  constexpr TypeSet kReal = TypeSet::Floating;
  OpDecl& layer =
      registry
          .declare(
              "lstmLayer",
              "An LSTM over a sequence, with the gates packed as input, forget, cell, output. data_format is 0 for "
              "[time, batch, "
              "features], 1 for [batch, time, features], 2 for [batch, features, time], and 3 for 0 with an axis for "
              "the direction in "
              "the result. direction is 0 for forward, 1 for backward, and 2, 3 or 4 for both, summed, joined or "
              "stacked. The "
              "activations 0 to 10 are tanh, relu, sigmoid, alpha x + beta, lrelu, thresholdedrelu, alpha tanh(beta "
              "x), hardsigmoid, "
              "elu, softsign and softplus.")
          .inputs({{"x", kReal},
                   {"input_weights", kReal},
                   {"recurrent_weights", kReal},
                   optional("bias", kReal),
                   optional("lengths"),
                   optional("initial_output", kReal),
                   optional("initial_cell", kReal),
                   optional("peepholes", kReal)})
          .attributes({attr::integer("data_format", 0).iarg(0), attr::integer("direction", 0).iarg(1)});
  with_activation_attributes(layer, 2)
      .attributes({attr::flag("return_sequence", true).barg(5), attr::flag("return_last_output").barg(6),
                   attr::flag("return_last_cell").barg(7)})
      .irregular_nd4j(bind_lstm_arguments)
      .irregular_saving(encode_lstm_arguments)
      .composite(lstm_layer)
      .sample({small({5, 3, 6}), small({6, 16}), small({4, 16}), small({16})})
      .sample({small({3, 6, 5}), small({2, 6, 16}), small({2, 4, 16}), std::nullopt,
               SampleInput{{3}, 0, 6, DType::Int32}, small({2, 3, 4}), small({2, 3, 4}), small({2, 12})},
              {{"data_format", 2},
               {"direction", 3},
               {"cell_clip", 0.5},
               {"return_last_output", true},
               {"return_last_cell", true}});

  with_activation_attributes(
      registry.declare("lstmLayerCell", "One step of lstmLayer, which gives the output and the cell."), 0)
      .inputs({{"x", kReal},
               {"input_weights", kReal},
               {"recurrent_weights", kReal},
               optional("bias", kReal),
               optional("initial_output", kReal),
               optional("initial_cell", kReal),
               optional("peepholes", kReal)})
      .irregular_nd4j(bind_cell_arguments)
      .irregular_saving(encode_cell_arguments)
      .composite(lstm_layer_cell)
      .sample({small({3, 6}), small({6, 16}), small({4, 16}), small({16}), small({3, 4}), small({3, 4}), small({12})});
}

}  // namespace ndg::core
