// RNN, GRU and LSTM, as scans over time.

#include "libnd4j/text.h"
#include "ops/onnx/quantization/quantization.h"

namespace ndg::core::onnx {
namespace {

enum Input : size_t { Sequence, InputWeights, RecurrentWeights, Bias, Lengths, InitialOutput, InitialCell, Peepholes };

using Activation = std::function<Var(const Var&)>;

// The slope at a bound is 0, as Clip's is. Clip's own rule would be lost inside a scan.
Var clipped(const Var& x, double low, double high) {
  return compute("clip", {x, number_like(x, low), number_like(x, high)},
                 [](Terms& t) { return select(t[0] <= t[1], t[1], select(t[0] >= t[2], t[2], t[0])); });
}

// The activations that have parameters take them from the lists in turn.
std::vector<Activation> activations_of(const Call& call, std::string_view usual) {
  const std::string names = call.has("activations") ? call.text("activations") : fmt::format("{0},{0}", usual);
  std::array<size_t, 2> taken{};
  const auto next = [&](size_t which, double otherwise) {
    const std::vector<double>& list = call.numbers(which == 0 ? "activation_alpha" : "activation_beta");
    return taken.at(which) < list.size() ? list[taken.at(which)++] : otherwise;
  };
  const auto with_alpha = [](const char* op, double alpha) -> Activation {
    return [=](const Var& x) { return invoke_onnx(x.builder(), op, {x}, {{"alpha", alpha}}); };
  };
  const auto make = [&](const std::string& name) -> Activation {
    if (name == "tanh" || name == "sigmoid" || name == "relu" || name == "softsign" || name == "softplus")
      return [name](const Var& x) { return invoke(name, {x}); };
    if (name == "leakyrelu") return with_alpha("LeakyRelu", next(0, 0.01));
    if (name == "thresholdedrelu") return with_alpha("ThresholdedRelu", next(0, 1));
    if (name == "elu") return with_alpha("Elu", next(0, 1));
    const double alpha = next(0, name == "hardsigmoid" ? 0.2 : 1);
    const double beta = next(1, name == "hardsigmoid" ? 0.5 : name == "affine" ? 0 : 1);
    if (name == "affine") return [=](const Var& x) { return x * alpha + beta; };
    if (name == "scaledtanh") return [=](const Var& x) { return invoke("tanh", {x * beta}) * alpha; };
    require(name == "hardsigmoid", "attribute 'activations': expected one of ONNX's functions, got '{}'", name);
    return [=](const Var& x) { return clipped(x * alpha + beta, 0, 1); };
  };
  std::vector<Activation> activations;
  for (const std::string_view word : names.empty() ? std::vector<std::string_view>() : split(names, ","))
    activations.push_back(make(lower_case(std::string(word))));
  return activations;
}

// DynamicQuantizeLSTM rounds each factor of its weights to 8 bits.
Var as_factor(const Var& x, const Call& call) {
  return call.op().input_specs.size() > Peepholes + 1 ? invoke(ops::dequantize, quantize_dynamically(x)) : x;
}

// One direction's weights and functions.
struct Cell {
  const Call& call;
  Dim units;
  Var recurrent;       // [units, gates units]
  Var recurrent_bias;  // [gates units]
  Var peepholes;
  std::span<const Activation> activations;

  Var part(const Var& packed, int64_t first, int64_t count = 1) const {
    return narrow(packed, -1, units * first, units * count);
  }
  Var from_state(const Var& output, int64_t first, int64_t count) const {
    return matmul(as_factor(output, call), part(recurrent, first, count)) + part(recurrent_bias, first, count);
  }
  Var activate(size_t which, const Var& sum) const {
    return activations[which](call.has("clip") ? clipped(sum, -call.number("clip"), call.number("clip")) : sum);
  }
};

Vars rnn_step(const Cell& cell, const Vars& state, const Var& from_input) {
  return {cell.activate(0, from_input + cell.from_state(state[0], 0, 1))};
}

Vars gru_step(const Cell& cell, const Vars& state, const Var& from_input) {
  const Var gates = cell.activate(0, cell.part(from_input, 0, 2) + cell.from_state(state[0], 0, 2));
  const Var update = cell.part(gates, 0);
  const Var reset = cell.part(gates, 1);
  const Var recalled = cell.call.flag("linear_before_reset") ? reset * cell.from_state(state[0], 2, 1)
                                                             : cell.from_state(reset * state[0], 2, 1);
  return {(1.0 - update) * cell.activate(1, cell.part(from_input, 2) + recalled) + update * state[0]};
}

Vars lstm_step(const Cell& cell, const Vars& state, const Var& from_input) {
  const Var sums = from_input + cell.from_state(state[0], 0, 4);
  const auto gate = [&](int64_t number, const Var& memory) {
    const Var sum = cell.part(sums, number);
    return cell.activate(0, cell.peepholes ? sum + memory * cell.part(cell.peepholes, number) : sum);
  };
  const Var admit = gate(0, state[1]);
  const Var keep = cell.call.flag("input_forget") ? 1.0 - admit : gate(2, state[1]);
  const Var memory = keep * state[1] + admit * cell.activate(1, cell.part(sums, 3));
  return {gate(1, memory) * cell.activations[2](memory), memory};
}

struct Kind {
  int64_t gates;
  size_t states;
  std::string_view activations;
  Vars (*step)(const Cell&, const Vars& state, const Var& from_input);
};

// Returns the outputs of all steps, and then the last states.
Vars run_direction(const Kind& kind, const Cell& cell, Vars sequences, const Vars& initial, bool backward) {
  const auto in_order = [&](const Var& steps) { return backward ? invoke("reverse", {steps}, {{"axes", 0}}) : steps; };
  for (Var& sequence : sequences) sequence = in_order(sequence);
  Vars results = initial[0].builder().scan(initial, sequences, [&](const Vars& now) {
    Vars next = kind.step(cell, now, now[kind.states]);
    next.push_back(next[0]);
    for (size_t i = 0; sequences.size() > 1 && i < next.size(); ++i)
      next[i] = select(now.back(), next[i], i < kind.states ? now[i] : number_like(now[0], 0));
    return next;
  });
  std::rotate(results.begin(), results.end() - 1, results.end());
  results[0] = in_order(results[0]);
  return results;
}

// Quantised weights have been transposed by now, so the call's own types do not describe them.
void expect_weights(const Inputs& x, const Call& call, Input input, const Dims& shape) {
  require(x[input].shape() == shape, "{}: expected the shape {}, got {}", call.input_name(input), shape,
          x[input].shape());
}

Vars recurrent(const Kind& kind, const Inputs& x, const Call& call) {
  call.expect_rank(Sequence, 3);
  call.expect_rank(RecurrentWeights, 3);
  const size_t direction = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t sides = direction == 2 ? 2 : 1;
  const bool batch_first = call.flag("layout");
  const Var sequence = batch_first ? permute(x[Sequence], {1, 0, 2}) : x[Sequence];
  const Dim units = x[RecurrentWeights].size(2);
  const Dim width = units * kind.gates;
  const Dim batch = sequence.size(1);
  const auto or_zeros = [&](Input input, const Dims& shape) {
    if (x[input]) call.expect_shape(input, shape);
    return x[input] ? x[input] : full(x.builder, {sequence.dtype(), shape}, 0);
  };
  expect_weights(x, call, InputWeights, {sides, width, sequence.size(2)});
  expect_weights(x, call, RecurrentWeights, {sides, width, units});
  const std::vector<Activation> activations = activations_of(call, kind.activations);
  const size_t per_side = std::ranges::count(kind.activations, ',') + 1;
  require(activations.size() >= sides * per_side, "attribute 'activations': expected {}, got {}", sides * per_side,
          activations.size());

  std::vector<Vars> outputs(kind.states + 1);
  for (int64_t side = 0; side < sides; ++side) {
    const Var biases = pick(or_zeros(Bias, {sides, 2 * width}), 0, side);
    const Cell cell{call,
                    units,
                    transpose_matrices(pick(x[RecurrentWeights], 0, side)),
                    narrow(biases, 0, width, width),
                    x[Peepholes] ? pick(x[Peepholes], 0, side) : Var(),
                    std::span(activations).subspan(side * per_side)};
    Vars sequences = {matmul(as_factor(sequence, call), transpose_matrices(pick(x[InputWeights], 0, side))) +
                      narrow(biases, 0, 0, width)};
    if (x[Lengths])
      sequences.push_back(invoke("less", {along_axis(count_to(x.builder, sequence.size(0)), 0, 3),
                                          along_axis(or_zeros(Lengths, {batch}), 1, 3)}));
    Vars initial;
    for (size_t state = 0; state < kind.states; ++state) {
      const Var both = or_zeros(state == 0 ? InitialOutput : InitialCell,
                                batch_first ? Dims{batch, sides, units} : Dims{sides, batch, units});
      initial.push_back(pick(both, batch_first ? 1 : 0, side));
    }
    for (size_t i = 0; const Var& result : run_direction(kind, cell, sequences, initial, direction == 1 || side == 1))
      outputs[i++].push_back(result);
  }
  Vars results;
  for (const Vars& each : outputs)
    results.push_back(invoke("stack", each, {{"axis", results.empty() || batch_first ? 1 : 0}}));
  if (batch_first) results[0] = move_axis(results[0], 2, 0);
  return results;
}

constexpr Kind kLstm = {4, 2, "sigmoid,tanh,tanh", lstm_step};

// The weights are transposed, and have a scale for each direction or for each of its columns.
Vars quantized_lstm(Inputs x, const Call& call) {
  for (const auto& [weights, scales] : {std::pair(InputWeights, 8), std::pair(RecurrentWeights, 10)}) {
    call.expect_rank(weights, 3);
    const auto by_columns = [&](const Var& each) { return reshape(each, {x[weights].size(0), 1, -1}); };
    x.all[weights] =
        transpose_matrices(invoke(ops::dequantize, {x[weights], by_columns(x[scales]), by_columns(x[scales + 1])},
                                  {{"axis", 1}, {"block_size", x[weights].size(1)}}));
  }
  return recurrent(kLstm, x, call);
}

OpDecl& declare_kind(Registry& registry, const char* name, const char* doc, std::string_view inputs, const Kind& kind) {
  const int64_t width = 4 * kind.gates;
  return declare(registry, name, doc, inputs,
                 {attr::text("direction", "forward"), attr::integer("hidden_size").optional(), attr::flag("layout"),
                  attr::number("clip").optional(), attr::text("activations").optional(),
                  attr::numbers("activation_alpha", std::vector<double>()),
                  attr::numbers("activation_beta", std::vector<double>())})
      .composite([kind](const Inputs& x, const Call& call) { return recurrent(kind, x, call); })
      .sample({floats({3, 2, 5}, -1, 1), floats({1, width, 5}, -1, 1), floats({1, width, 4}, -1, 1),
               floats({1, 2 * width}, -1, 1)});
}

}  // namespace

void declare_recurrent(Registry& registry) {
  declare_kind(registry, "RNN", "A plain recurrent layer over a sequence, in one direction or both.",
               "X W R B? sequence_lens? initial_h?", {1, 1, "tanh", rnn_step});
  declare_kind(registry, "GRU", "A gated recurrent unit over a sequence, in one direction or both.",
               "X W R B? sequence_lens? initial_h?", {3, 1, "sigmoid,tanh", gru_step})
      .attributes({attr::flag("linear_before_reset")});
  declare_kind(registry, "LSTM", "A long short-term memory over a sequence, in one direction or both.",
               "X W R B? sequence_lens? initial_h? initial_c? P?", kLstm)
      .attributes({attr::flag("input_forget")});
  const SampleInput scale{{1}, 0.005, 0.01, DType::Float32};
  const SampleInput zero = all_equal({1}, 128, DType::UInt8);
  declare_kind(registry, "com.microsoft.DynamicQuantizeLSTM",
               "LSTM with 8-bit weights, which rounds its input and state to 8 bits too.",
               "X W R B? sequence_lens? initial_h? initial_c? P? W_scale W_zero_point R_scale R_zero_point", kLstm)
      .attributes({attr::flag("input_forget")})
      .composite(quantized_lstm)
      .samples = {{{SampleInput{{3, 2, 5}, -1, 1, DType::Float32},
                    uint8s({1, 5, 16}),
                    uint8s({1, 4, 16}),
                    {},
                    {},
                    {},
                    {},
                    {},
                    scale,
                    zero,
                    scale,
                    zero}}};
}

}  // namespace ndg::core::onnx
