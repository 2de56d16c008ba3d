// DL4J's LSTM, with or without Graves's peepholes, and its simple RNN. A masked step sets the state to 0.
#include "ops/axes.h"
#include "ops/dl4j/dialect.h"
#include "ops/nd4j/rnn/cells.h"

namespace ndg::core::dl4j {
namespace {

enum Input : uint8_t { Sequence, InputWeights, RecurrentWeights, Bias, Mask, Output, Cell, Gains = Cell };

// A step takes the states and the input's part of the sums. It gives the next states, of which the output is the first.
using Step = std::function<Vars(const Vars& states, const Var& from_input)>;

class Recurrence {
 public:
  Recurrence(const Inputs& x, const Call& call, int64_t blocks)
      : x_(x), call_(call), order_(call.flag("channels_last") ? Axes{1, 0, 2} : Axes{2, 0, 1}) {
    call.expect_rank(Sequence, 3);
    call.expect_rank(InputWeights, 2);
    call.expect_rank(RecurrentWeights, 2);
    call.expect_shape(InputWeights, {x[InputWeights].size(0), units() * blocks});
    call.expect_shape(Bias, {units() * blocks});
    const Dim features = x[Sequence].size(order_[2]);
    require(features == x[InputWeights].size(0), "input 'x': expected {} features on axis {}, got the shape {}",
            x[InputWeights].size(0), order_[2], x[Sequence].shape());
  }

  Dim units() const { return x_[RecurrentWeights].size(0); }
  Var from_inputs() const { return matmul(permute(x_[Sequence], order_), x_[InputWeights]); }

  // Gives the outputs of all the steps, and then the last states. A state that was not fed has rank 0.
  Vars run(const std::vector<Input>& initial, const Var& sums, const Step& step) const {
    const Var zeros = full(x_.builder, {sums.dtype(), {sums.size(1), units()}}, 0);
    Vars states;
    for (const Input input : initial) {
      if (is_given(x_[input])) call_.expect_shape(input, zeros.shape());
      states.push_back(is_given(x_[input]) ? x_[input] : zeros);
    }
    Vars results = scan(states, sums, step);
    const bool is_resumed = std::ranges::any_of(initial, [&](Input input) { return is_given(x_[input]); });
    if (is_resumed && call_.flag("training_mode"))
      results.back() = with_gradient_of(results.back(), scan(Vars(states.size(), zeros), sums, step).back());
    results.back() = permute(results.back(), inverse_order(order_));
    std::ranges::rotate(results, results.end() - 1);
    return results;
  }

 private:
  Vars scan(const Vars& states, const Var& sums, const Step& step) const {
    Vars sequences = {sums};
    if (is_given(x_[Mask]))
      sequences.push_back(permute(spread(x_[Mask], x_[Sequence], call_.flag("channels_last")), order_));
    const auto count = std::ssize(states);
    return x_.builder.scan(states, sequences, [&](const Vars& now) {
      Vars next = step({now.begin(), now.begin() + count}, now[count]);
      for (Var& state : next) state = sequences.size() > 1 ? masked(state, now.back()) : state;
      next.push_back(Var(next.front()));
      return next;
    });
  }

  const Inputs& x_;
  const Call& call_;
  Axes order_;
};

Vars lstm(const Inputs& given, const Call& call) {
  enum Block : uint8_t { Candidate, Forget, OutputGate, InputGate };
  const Inputs x = in_one_dtype(given);
  const Recurrence layer(x, call, 4);
  const Dim units = layer.units();
  const bool has_peepholes = call.flag("peepholes");
  call.expect_shape(RecurrentWeights, {units, units * 4 + (has_peepholes ? 3 : 0)});
  Var recurrent = x[RecurrentWeights];
  Vars peepholes(4);
  for (int64_t block = Forget; has_peepholes && block <= InputGate; ++block)
    peepholes[block] = invoke("contiguous", {pick(recurrent, 1, units * 4 + (block - Forget))});
  if (has_peepholes) recurrent = invoke("contiguous", {narrow(recurrent, 1, 0, units * 4)});

  return layer.run({Output, Cell}, layer.from_inputs() + x[Bias], [&](const Vars& state, const Var& from_input) {
    const Var sums = from_input + matmul(state[0], recurrent);
    const auto gate = [&](Block block, const Var& cell) {
      const Var sum = gate_of(sums, block, units);
      return activate(has_peepholes ? sum + cell * peepholes[block] : sum, call, "gate_activation");
    };
    const Var cell =
        gate(Forget, state[1]) * state[1] + gate(InputGate, state[1]) * activate(gate_of(sums, Candidate, units), call);
    return Vars{gate(OutputGate, cell) * activate(cell, call), cell};
  });
}

Vars simple_rnn(const Inputs& given, const Call& call) {
  const Inputs x = in_one_dtype(given);
  const Recurrence layer(x, call, 1);
  const Dim units = layer.units();
  call.expect_shape(RecurrentWeights, {units, units});
  if (x[Gains]) call.expect_shape(Gains, {units * 2});
  const auto normed = [&](const Var& sums, int64_t half) {
    return x[Gains] ? invoke("normalize", {sums}, {{"axes", -1}}) * gate_of(x[Gains], half, units) : sums;
  };
  return layer.run({Output}, normed(layer.from_inputs(), 0) + x[Bias], [&](const Vars& state, const Var& from_input) {
    return Vars{activate(from_input + normed(matmul(state[0], x[RecurrentWeights]), 1), call)};
  });
}

OpDecl& declare_layer(Registry& registry, const char* name, const char* doc, const char* last_input) {
  const std::string whole = fmt::format(
      "{} It gives each step's output, and the last state. In training, as in DL4J, the gradient is that of a run "
      "which starts from zeros.",
      doc);
  return with_activation(registry.declare(name, whole), "activation", "tanh")
      .inputs({real("x"), real("input_weights"), real("recurrent_weights"), real("bias"), optional("mask"),
               optional("initial_output", TypeSet::Floating), optional(last_input, TypeSet::Floating)})
      .attributes({attr::flag("channels_last"), attr::flag("training_mode")});
}

}  // namespace

void declare_recurrent(Registry& registry) {
  with_activation(declare_layer(registry, "LSTM",
                                "An LSTM whose blocks are the candidate, and the forget, output and input gates. "
                                "Peepholes for those gates are three more columns of the recurrent weights.",
                                "initial_cell"),
                  "gate_activation", "sigmoid")
      .attributes({attr::flag("peepholes")})
      .composite(lstm)
      .sample({small({3, 2, 5}), small({2, 16}), small({4, 16}), small({16})})
      .sample({small({3, 5, 2}), small({2, 16}), small({4, 19}), small({16}), mask_sample({3, 5}), small({3, 4}),
               small({3, 4})},
              {{"peepholes", true}, {"channels_last", true}});
  declare_layer(registry, "SimpleRnn", "Elman's network. With gains, each of its two products has a layer norm.",
                "gains")
      .composite(simple_rnn)
      .sample({small({3, 2, 5}), small({2, 4}), small({4, 4}), small({4}), mask_sample({3, 5})});
}

}  // namespace ndg::core::dl4j
