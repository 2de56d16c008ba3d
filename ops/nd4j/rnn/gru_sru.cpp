// The gated recurrent unit, and Lei et al.'s simple recurrent unit.
#include "ops/families.h"
#include "ops/nd4j/rnn/cells.h"

namespace ndg::core {
namespace {

Vars gru_cell(const Inputs& x, const Call& call) {
  for (const size_t input : {0, 1}) call.expect_rank(input, 2);
  const Dim units = x[1].size(1);
  call.expect_shape(1, {x[0].size(0), units});
  for (const size_t gates : {2, 1}) {
    call.expect_shape(4 - gates, {x[0].size(1) + units, units * gates});
    call.expect_shape(6 - gates, {units * gates});
  }
  const Var gates = sigmoid_of(matmul(concat({x[0], x[1]}, 1), x[2]) + x[4]);
  const Var reset = gate_of(gates, 0, units);
  const Var update = gate_of(gates, 1, units);
  const Var candidate = tanh_of(matmul(concat({x[0], reset * x[1]}, 1), x[3]) + x[5]);
  return {reset, update, candidate, blend(update, x[1], candidate)};
}

Var gru(const Inputs& given, const Call& call) {
  const Inputs x = in_one_dtype(given);
  call.expect_rank(0, 3);
  call.expect_rank(1, 2);
  const Dim units = x[1].size(1);
  call.expect_shape(1, {x[0].size(1), units});
  call.expect_shape(2, {x[0].size(2), units * 3});
  call.expect_shape(3, {units, units * 3});
  call.expect_shape(4, {units * 3});
  return x.builder.scan({x[1]}, {matmul(x[0], x[2]) + x[4]}, [&](const Vars& now) {
    const Var recurrent = matmul(now[0], x[3]);
    const auto gate = [&](int64_t number) {
      return sigmoid_of(gate_of(now[1], number, units) + gate_of(recurrent, number, units));
    };
    const Var output =
        blend(gate(1), now[0], tanh_of(gate_of(now[1], 2, units) + gate(0) * gate_of(recurrent, 2, units)));
    return Vars{output, output};
  })[1];
}

struct SruGates {
  Var candidate;
  Var forget;
  Var reset;
};

SruGates sru_gates(const Var& sums, const Var& bias) {
  const Dim units = bias.size(0) / 2;
  return {gate_of(sums, 0, units), sigmoid_of(gate_of(sums, 1, units) + gate_of(bias, 0, units)),
          sigmoid_of(gate_of(sums, 2, units) + gate_of(bias, 1, units))};
}

// The recurrence runs along the first axis.
Var sru_cells(const Var& initial, const Var& forget, const Var& candidate) {
  return initial.builder().scan({initial}, {forget, candidate}, [](const Vars& now) {
    const Var cell = blend(now[1], now[0], now[2]);
    return Vars{cell, cell};
  })[1];
}

Vars sru_cell(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  const Dim units = x[0].size(1);
  call.expect_shape(1, x[0].shape());
  call.expect_shape(2, {units, units * 3});
  call.expect_shape(3, {units * 2});
  const SruGates gates = sru_gates(matmul(x[0], x[2]), x[3]);
  const Var cell = blend(gates.forget, x[1], gates.candidate);
  return {blend(gates.reset, tanh_of(cell), x[0]), cell};
}

// Checks the inputs that both layers share. `sequence` is [time, batch, units], and is given back with its mask
// applied.
Var masked_sequence(const Var& sequence, const Inputs& x, const Call& call) {
  call.expect_shape(2, {sequence.size(2) * 2});
  for (size_t input = 3; input < call.input_count(); ++input) call.expect_shape(input, slice(sequence.shape(), 1, 3));
  return x[4] ? sequence * x[4] : sequence;
}

Vars sru(const Inputs& given, const Call& call) {
  const Inputs x = in_one_dtype(given);
  call.expect_rank(0, 3);
  call.expect_shape(1, {x[0].size(1) * 3, x[0].size(1)});
  const Var sequence = masked_sequence(move_axis(x[0], 2, 0), x, call);
  const SruGates gates = sru_gates(matmul(sequence, transpose_matrices(x[1])), x[2]);
  const Var cells = sru_cells(x[3], gates.forget, gates.candidate);
  return {move_axis(blend(gates.reset, tanh_of(cells), sequence), 0, 2), move_axis(cells, 0, 2)};
}

// Like ND4J's op, this goes back through the cells that it is given, and does not compute them again.
Vars sru_gradients(const Inputs& given, const Call& call) {
  enum Input : size_t { X, Weights, Bias, InitialCell, Cells, LastCellGradient, OutputsGradient, Mask };
  const Inputs x = in_one_dtype(given);
  call.expect_rank(X, 3);
  const Dim units = x[X].size(1);
  call.expect_shape(Weights, {units * 3, units});
  call.expect_shape(Bias, x[Bias].rank() == 2 ? Dims{1, units * 2} : Dims{units * 2});
  for (const Input input : {Cells, OutputsGradient}) call.expect_shape(input, x[X].shape());
  for (const Input input : {InitialCell, LastCellGradient, Mask}) {
    if (x[input]) call.expect_shape(input, slice(x[X].shape(), 0, 2));
  }
  const auto by_time = [&](Input input) { return move_axis(x[input], 2, 0); };
  const auto masked = [&](const Var& steps) { return x[Mask] ? steps * x[Mask] : steps; };
  const Var sequence = masked(by_time(X));
  const Var upstream = by_time(OutputsGradient);
  const Var squashed = tanh_of(by_time(Cells));
  const Var earlier = narrow(concat({expand(x[InitialCell], 0), by_time(Cells)}, 0), 0, 0, sequence.size(0));
  const auto [candidate, forget, reset] = sru_gates(matmul(sequence, transpose_matrices(x[Weights])), flat(x[Bias]));

  const Var from_outputs = upstream * reset * (1 - squashed * squashed);
  const Vars scanned =
      x.builder.scan({x[LastCellGradient]}, {flipped(from_outputs, 0), flipped(forget, 0)}, [](const Vars& now) {
        const Var total = now[0] + now[1];
        return Vars{total * now[2], total};
      });
  const Var of_candidate = flipped(scanned[1], 0) * (1 - forget);
  const Var of_sums = concat({of_candidate, of_candidate * forget * (earlier - candidate),
                              upstream * (squashed - sequence) * reset * (1 - reset)},
                             2);
  return {move_axis(masked(matmul(of_sums, x[Weights]) + upstream * (1 - reset)), 0, 2),
          matmul(permute(of_sums, {1, 2, 0}), permute(sequence, {1, 0, 2})),
          expand(reduce("reduce_sum", narrow(of_sums, 2, units, units * 2), {0, 1}), 0), scanned[0]};
}

// The second half of the units goes backward, and each unit's three columns of weights are side by side.
Vars bidirectional_sru(const Inputs& given, const Call& call) {
  const Inputs x = in_one_dtype(given);
  call.expect_rank(0, 3);
  const Dim half = x[0].size(2) / 2;
  call.expect_shape(0, {x[0].size(0), x[0].size(1), half * 2});
  call.expect_shape(1, {half * 2, half * 6});
  const Var sequence = masked_sequence(x[0], x, call);
  const Var weights = reshape(transpose_matrices(with_axis_split(x[1], 1, {half * 2, 3})), x[1].shape());
  const SruGates gates = sru_gates(matmul(sequence, weights), x[2]);
  const auto in_order = [&](const Var& steps) {
    return concat({gate_of(steps, 0, half), flipped(gate_of(steps, 1, half), 0)}, 2);
  };
  const Var cells = in_order(sru_cells(x[3], in_order(gates.forget), in_order(gates.candidate)));
  return {blend(gates.reset, x[4] ? tanh_of(cells) * x[4] : tanh_of(cells), sequence), cells};
}

}  // namespace

void declare_nd4j_gru_sru(Registry& registry) {
  with_real_inputs(
      registry.declare("gruCell",
                       "One step of a GRU, whose reset gate acts before the recurrent product. Each matrix has "
                       "the rows for x and then those for the state. It gives the reset gate, the update gate, "
                       "the candidate and the state."),
      {"x", "state", "gate_weights", "candidate_weights", "gate_bias", "candidate_bias"})
      .composite(gru_cell)
      .sample({small({3, 6}), small({3, 4}), small({10, 8}), small({10, 4}), small({8}), small({4})});
  with_real_inputs(registry.declare("gru",
                                    "The states of a GRU over [time, batch, features], with the gates packed as reset, "
                                    "update, candidate. The reset gate acts after the recurrent product."),
                   {"x", "initial_state", "input_weights", "recurrent_weights", "bias"})
      .composite(gru)
      .sample({small({5, 3, 6}), small({3, 4}), small({6, 12}), small({4, 12}), small({12})});

  with_real_inputs(
      registry.declare("sruCell",
                       "One step of an SRU, with the weights packed as candidate, forget, reset, and a bias for "
                       "the last two. It gives the output and the cell."),
      {"x", "cell", "weights", "bias"})
      .composite(sru_cell)
      .sample({small({3, 4}), small({3, 4}), small({4, 12}), small({8})});
  const auto declare_layer = [&](const char* name, const char* doc) -> OpDecl& {
    OpDecl& op = with_real_inputs(registry.declare(name, doc), {"x", "weights", "bias", "initial_cell"});
    op.input_specs.push_back(optional("mask", TypeSet::Floating));
    return op;
  };
  declare_layer("sru",
                "sruCell over [batch, units, time], with its weights transposed. The mask multiplies each step of x.")
      .composite(sru)
      .sample({small({3, 4, 5}), small({12, 4}), small({8}), small({3, 4}), small({3, 4})});
  OpDecl& gradients = with_real_inputs(
      registry.declare(
          "sru_bp",
          "The gradients of the first four inputs of sru, from the cells that it gave. The weights have one for "
          "each example, and that of the bias is a row."),
      {"x", "weights", "bias", "initial_cell", "cells", "last_cell_gradient", "outputs_gradient"});
  gradients.input_specs.push_back(optional("mask", TypeSet::Floating));
  gradients.composite(sru_gradients)
      .sample({small({3, 4, 5}), small({12, 4}), small({8}), small({3, 4}), small({3, 4, 5}), small({3, 4}),
               small({3, 4, 5})});
  declare_layer("sru_bi",
                "An SRU over [time, batch, units], whose second half of units goes backward. Each unit's three columns "
                "of weights are side by side, and the mask multiplies both x and the cell's tanh.")
      .composite(bidirectional_sru)
      .sample({small({5, 3, 4}), small({4, 12}), small({8}), small({3, 4}), small({3, 4})});
}

}  // namespace ndg::core
