// Elman's network: tanh(x W + h R + b), where the bias has one half for each product.
#include "ops/families.h"
#include "ops/nd4j/rnn/cells.h"

namespace ndg::core {
namespace {

struct Direction {
  size_t weights;  // This is the position of the first of the direction's three inputs.
  size_t initial;
  bool is_backward;
};

// Returns the outputs, which are 0 past a sequence's length, and the last state, which for no steps is the initial one.
Vars run_direction(const Var& sequence, const Var& lengths, const Direction& own, const Inputs& x, const Call& call) {
  call.expect_rank(own.weights, 2);
  const Dim units = x[own.weights].size(1);
  call.expect_shape(own.weights, {sequence.size(2), units});
  call.expect_shape(own.weights + 1, {units, units});
  call.expect_shape(own.weights + 2, {units * 2});
  const Var zeros = full(x.builder, {sequence.dtype(), {sequence.size(1), units}}, 0);
  if (x[own.initial]) call.expect_shape(own.initial, zeros.shape());
  const Var bias = gate_of(x[own.weights + 2], 0, units) + gate_of(x[own.weights + 2], 1, units);
  const auto in_order = [&](const Var& steps) { return own.is_backward ? flipped(steps, 0) : steps; };
  const Var active =
      invoke("less", {along_axis(count_to(x.builder, sequence.size(0)), 0, 3), along_axis(lengths, 1, 3)});
  const Vars results =
      x.builder.scan({x[own.initial] ? x[own.initial] : zeros},
                     {in_order(matmul(sequence, x[own.weights]) + bias), in_order(active)}, [&](const Vars& now) {
                       const Var state = tanh_of(now[1] + matmul(now[0], x[own.weights + 1]));
                       return Vars{select(now[2], state, now[0]), select(now[2], state, zeros)};
                     });
  return {in_order(results[1]), results[0]};
}

Vars run_network(const Inputs& given, const Call& call, size_t directions, bool is_dynamic) {
  Inputs x = in_one_dtype(given);
  const size_t first_state = 1 + 3 * directions;
  size_t lengths_at = first_state + directions;
  // A vector is the lengths, wherever it comes.
  if (call.input_count() == first_state + 1 && x[first_state].rank() == 1) lengths_at = first_state;
  call.expect_rank(0, 3);
  const auto by_time = [&](const Var& steps) {
    return is_dynamic && !call.flag("time_major") ? permute(steps, {1, 0, 2}) : steps;
  };
  const Var sequence = by_time(x[0]);
  if (x[lengths_at]) call.expect_shape(lengths_at, {sequence.size(1)});
  const Var lengths = x[lengths_at] ? std::exchange(x.all[lengths_at], {})
                                    : broadcast_to(size_value(x.builder, sequence.size(0)), {sequence.size(1)});

  Vars outputs;
  Vars states;
  for (size_t side = 0; side < directions; ++side) {
    const Vars results = run_direction(sequence, lengths, {1 + 3 * side, first_state + side, side == 1}, x, call);
    outputs.push_back(by_time(results[0]));
    states.push_back(results[1]);
  }
  if (!is_dynamic && directions == 2) outputs = {concat(outputs, 2)};
  outputs.insert(outputs.end(), states.begin(), states.end());
  return outputs;
}

void declare_network(Registry& registry, const char* name, const char* doc, size_t directions, bool is_dynamic) {
  OpDecl& op = with_real_inputs(registry.declare(name, doc), {"x", "input_weights", "recurrent_weights", "bias"});
  if (directions == 2) with_real_inputs(op, {"backward_input_weights", "backward_recurrent_weights", "backward_bias"});
  op.input_specs.push_back(optional("initial_state"));
  if (directions == 2) op.input_specs.push_back(optional("backward_initial_state"));
  op.input_specs.push_back(optional("lengths"));
  if (is_dynamic) op.attributes({attr::flag("time_major").iarg(0)});
  op.composite([=](const Inputs& x, const Call& call) { return run_network(x, call, directions, is_dynamic); });

  Sample& sample = op.samples.emplace_back(Sample{{small(is_dynamic ? Shape{3, 5, 6} : Shape{5, 3, 6})}});
  for (size_t side = 0; side < directions; ++side)
    sample.inputs.insert(sample.inputs.end(), {small({6, 4}), small({4, 4}), small({8})});
  sample.inputs.emplace_back(SampleInput{{3}, 0, 6, DType::Int32});
}

}  // namespace

void declare_nd4j_simple_rnn(Registry& registry) {
  declare_network(registry, "static_rnn",
                  "tanh(x input_weights + state recurrent_weights + both halves of bias) over [time, batch, features]. "
                  "It gives every step's state, which is 0 past a sequence's length, and the last.",
                  1, false);
  declare_network(registry, "dynamic_rnn", "static_rnn, over [batch, time, features] unless time_major.", 1, true);
  declare_network(registry, "static_bidirectional_rnn",
                  "static_rnn in both directions: their states side by side, and the last of each.", 2, false);
  declare_network(registry, "dynamic_bidirectional_rnn",
                  "dynamic_rnn in both directions: the states of each, and the last of each.", 2, true);
}

}  // namespace ndg::core
