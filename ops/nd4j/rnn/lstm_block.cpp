// The two older LSTMs of ND4J, which follow TensorFlow's LSTMCell and LSTMBlockCell.
#include "ops/families.h"
#include "ops/nd4j/rnn/cells.h"

namespace ndg::core {
namespace {

namespace block {

enum Input : size_t { X, Cell, Output, Weights, InputPeepholes, ForgetPeepholes, OutputPeepholes, Bias };

// `first` is the position of x among the op's inputs.
void check_shapes(const Inputs& x, const Call& call, size_t first, const Dim& batch, const Dim& features) {
  call.expect_rank(first + Cell, 2);
  const Dim units = x[Cell].size(1);
  for (const Input state : {Cell, Output}) call.expect_shape(first + state, {batch, units});
  call.expect_shape(first + Weights, {features + units, units * 4});
  for (size_t input = InputPeepholes; input <= OutputPeepholes && call.flag("peepholes"); ++input)
    call.expect_shape(first + input, {units});
  call.expect_shape(first + Bias, {units * 4});
}

Var from_inputs(const Var& features, const Inputs& x) {
  return matmul(features, narrow(x[Weights], 0, 0, features.size(-1))) + x[Bias];
}

Vars step(const Var& input_sums, const Var& old_cell, const Var& old_output, const Inputs& x, const Call& call) {
  const Dim units = old_cell.size(1);
  const Var sums = input_sums + matmul(old_output, narrow(x[Weights], 0, x[Weights].size(0) - units, units));
  const auto gate = [&](const Var& sum, const Var& cell, Input peepholes) {
    return sigmoid_of(call.flag("peepholes") ? sum + cell * x[peepholes] : sum);
  };
  const Var input = gate(gate_of(sums, 0, units), old_cell, InputPeepholes);
  const Var candidate = tanh_of(gate_of(sums, 1, units));
  const Var forget = gate(gate_of(sums, 2, units) + call.scalar("forget_bias"), old_cell, ForgetPeepholes);
  const Var cell = clipped(candidate * input + old_cell * forget, call.number("cell_clip"));
  const Var output = gate(gate_of(sums, 3, units), cell, OutputPeepholes);
  const Var squashed = tanh_of(cell);
  return {input, cell, forget, output, candidate, squashed, squashed * output};
}

Vars cell(const Inputs& given, const Call& call) {
  const Inputs x = in_one_dtype(given);
  call.expect_rank(X, 2);
  check_shapes(x, call, 0, x[X].size(0), x[X].size(1));
  return step(from_inputs(x[X], x), x[Cell], x[Output], x, call);
}

Vars layer(const Inputs& given, const Call& call) {
  const Inputs x = in_one_dtype({given.builder, {given.all.begin() + 1, given.all.end()}});
  const int64_t format = call.integer("data_format");
  require(format >= 0 && format <= 2, "attribute 'data_format': expected 0 to 2, got {}", format);
  call.expect_rank(1 + X, 3);
  const int64_t time = format == 0 ? 0 : 3 - format;
  const Var sequence = move_axis(x[X], time, 0);
  check_shapes(x, call, 1, sequence.size(1), sequence.size(2));
  Vars results = x.builder.scan({x[Cell], x[Output]}, {from_inputs(sequence, x)}, [&](const Vars& now) {
    Vars all = step(now[2], now[0], now[1], x, call);
    all.insert(all.begin(), {Var(all[1]), Var(all[6])});
    return all;
  });
  results.erase(results.begin(), results.begin() + 2);
  for (Var& result : results) result = move_axis(result, 0, time);
  return results;
}

}  // namespace block

namespace projected {

enum Input : size_t { X, Output, Cell, InputWeights, RecurrentWeights, Peepholes, Projection, Bias };

void check_shapes(const Inputs& x, const Call& call, int64_t rank) {
  call.expect_rank(X, rank);
  for (const Input state : {Output, Cell}) call.expect_rank(state, 2);
  const Dim units = x[Cell].size(1);
  const Dim width = call.flag("projection") ? x[Output].size(1) : units;
  call.expect_shape(Output, {x[X].size(-2), width});
  call.expect_shape(Cell, {x[X].size(-2), units});
  call.expect_shape(InputWeights, {x[X].size(-1), units * 4});
  call.expect_shape(RecurrentWeights, {width, units * 4});
  if (call.flag("peepholes")) call.expect_shape(Peepholes, {units * 3});
  if (call.flag("projection")) call.expect_shape(Projection, {units, width});
  call.expect_shape(Bias, {units * 4});
}

Vars step(const Var& input_sums, const Var& old_output, const Var& old_cell, const Inputs& x, const Call& call) {
  const Dim units = old_cell.size(1);
  const Var sums = input_sums + matmul(old_output, x[RecurrentWeights]);
  const auto gate = [&](const Var& sum, const Var& cell, int64_t peephole) {
    return sigmoid_of(call.flag("peepholes") ? sum + cell * gate_of(x[Peepholes], peephole, units) : sum);
  };
  const Var kept = gate(gate_of(sums, 1, units) + call.scalar("forget_bias"), old_cell, 1) * old_cell;
  const Var cell = clipped(kept + gate(gate_of(sums, 0, units), old_cell, 0) * tanh_of(gate_of(sums, 2, units)),
                           call.number("cell_clip"));
  const Var output = gate(gate_of(sums, 3, units), cell, 2) * tanh_of(cell);
  return {call.flag("projection") ? clipped(matmul(output, x[Projection]), call.number("projection_clip")) : output,
          cell};
}

Vars run(const Inputs& given, const Call& call, bool is_sequence) {
  const Inputs x = in_one_dtype(given);
  check_shapes(x, call, is_sequence ? 3 : 2);
  const Var input_sums = matmul(x[X], x[InputWeights]) + x[Bias];
  if (!is_sequence) return step(input_sums, x[Output], x[Cell], x, call);
  const Vars results = x.builder.scan({x[Output], x[Cell]}, {input_sums}, [&](const Vars& now) {
    const Vars next = step(now[2], now[0], now[1], x, call);
    return Vars{next[0], next[1], next[0], next[1]};
  });
  return {results[2], results[3]};
}

void declare(Registry& registry, const char* name, const char* doc, bool is_sequence) {
  with_real_inputs(registry.declare(name, doc), {"x", "initial_output", "initial_cell", "input_weights",
                                                 "recurrent_weights", "peephole_weights", "projection_weights", "bias"})
      .attributes({attr::flag("peepholes").iarg(0), attr::flag("projection").iarg(1),
                   attr::number("cell_clip", 0).targ(0), attr::number("projection_clip", 0).targ(1),
                   attr::number("forget_bias", 0).targ(2)})
      .composite([is_sequence](const Inputs& x, const Call& call) { return run(x, call, is_sequence); })
      .sample({small(is_sequence ? Shape{5, 3, 6} : Shape{3, 6}), small({3, 2}), small({3, 4}), small({6, 16}),
               small({2, 16}), small({12}), small({4, 2}), small({16})},
              {{"peepholes", true}, {"projection", true}, {"forget_bias", 1}});
}

}  // namespace projected
}  // namespace

void declare_nd4j_lstm_block(Registry& registry) {
  projected::declare(registry, "lstmCell",
                     "One step of an LSTM whose output may be projected, with the gates packed as input, forget, cell, "
                     "output. It gives the output and the cell.",
                     false);
  projected::declare(registry, "lstm", "lstmCell over [time, batch, features], with the results of every step.", true);

  const auto declare_block = [&](const char* name, const char* doc, std::initializer_list<InputSpec> first,
                                 Sample sample) -> OpDecl& {
    sample.inputs.insert(sample.inputs.end(), {small({3, 4}), small({3, 4}), small({10, 16}), small({4}), small({4}),
                                               small({4}), small({16})});
    OpDecl& op = registry.declare(name, doc).inputs(first);
    op.samples = {std::move(sample)};
    return with_real_inputs(op, {"x", "initial_cell", "initial_output", "weights", "input_peepholes",
                                 "forget_peepholes", "output_peepholes", "bias"})
        .attributes({attr::flag("peepholes").iarg(0), attr::number("forget_bias", 0).targ(0),
                     attr::number("cell_clip", 0).targ(1)});
  };
  declare_block("lstmBlockCell",
                "One step of an LSTM with one matrix for x and the output, whose gates are packed as input, cell, "
                "forget, output. It gives the input gate, the cell, the forget gate, the output gate, the candidate, "
                "the cell's tanh and the output.",
                {}, {{small({3, 6})}, {{"peepholes", true}}})
      .composite(block::cell);
  declare_block("lstmBlock",
                "lstmBlockCell over a sequence, with the results of every step. data_format is 0 for [time, batch, "
                "features], 1 for [batch, features, time] and 2 for [batch, time, features]. longest has no effect.",
                {"longest"},
                {{SampleInput{{}, 5, 6, DType::Int64}, small({3, 6, 5})}, {{"data_format", 1}, {"forget_bias", 1}}})
      .attributes({attr::integer("data_format", 0).iarg(1)})
      .composite(block::layer);
}

}  // namespace ndg::core
