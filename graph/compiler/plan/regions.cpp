// Plans the control flow that composites make, whose types are all known. Each region is a plan inside a step.
#include "graph/compiler/plan/nodes.h"
#include "libnd4j/memory/transfers.h"
#include "loops/loops.h"

namespace ndg::core {
namespace {

using Addresses = SmallVector<std::byte*, 16>;

// Holds a region's plan, whose arena and captured values are among the operands of the step.
class Subplan {
 public:
  Subplan(Planner& planner, const Region& region, const Values& arguments, Values& operands)
      : first_(operands.size()), captures_(region.captures.size()) {
    std::vector<PlanInput> inputs = plan_inputs(arguments);
    const Values captured = planner.arrays(region.captures);
    for (const Value& value : captured) inputs.push_back({value.dense(), planner.is_constant(value.dense())});
    plan_ = std::make_shared<Plan>(*region.graph, planner.sizes(), inputs, planner.constants(), planner.options());
    operands.emplace_back(planner.temporary(DType::UInt8, {plan_->arena_bytes()}, {}));
    for (const Value& value : captured) operands.push_back(planner.is_constant(value.dense()) ? Value() : value);
  }

  void run(const RunContext& outer, const Addresses& arguments, const Addresses& results) const {
    std::byte* const* operands = outer.addresses;
    Addresses bases = {operands[first_]};
    bases.insert(bases.end(), arguments.begin(), arguments.end());
    bases.insert(bases.end(), operands + first_ + 1, operands + first_ + 1 + captures_);
    bases.insert(bases.end(), results.begin(), results.end());
    plan_->run_steps(bases.data(), outer.scratch);
  }

  int64_t launch_count() const { return plan_->launch_count(); }

 private:
  size_t first_;
  size_t captures_;
  std::shared_ptr<const Plan> plan_;
};

bool is_true(Device device, const std::byte* condition) {
  std::byte value{};
  copy_to_host(device, &value, condition, 1);
  return value != std::byte{0};
}

std::unique_ptr<Kernel> prepare_if(Planner& planner) {
  const Node& node = planner.node();
  Values operands = planner.inputs();
  for (size_t i = 0; i < node.outputs.size(); ++i) operands.emplace_back(planner.make_output(i));
  const std::array branches = {Subplan(planner, node.regions[0], {}, operands),
                               Subplan(planner, node.regions[1], {}, operands)};
  planner.bind_all(operands);
  return calling_out(
      make_kernel("branch", [branches, device = planner.device(), count = node.outputs.size()](const RunContext& run) {
        std::byte* const* at = run.addresses;
        branches.at(is_true(device, at[0]) ? 0 : 1).run(run, {}, Addresses(at + 1, at + 1 + count));
      }));
}

// The first operands are the outputs, a second array for each carried value, the sequences, and the condition.
struct Repetition {
  Device device;
  std::vector<View> carried;
  Strides stack_steps;  // Both lists of steps are in bytes.
  Strides sequence_steps;
  int64_t length;
  Subplan body;
  std::optional<Subplan> test;

  void operator()(const RunContext& run) const {
    std::byte* const* at = run.addresses;
    std::byte* const* stacks = at + carried.size();
    std::byte* const* spares = stacks + stack_steps.size();
    std::byte* const* sequences = spares + carried.size();
    std::byte* condition = sequences[sequence_steps.size()];
    Addresses now(at, stacks);
    Addresses next(spares, sequences);
    for (int64_t trip = 0;; ++trip) {
      if (test) test->run(run, now, {condition});
      if (test ? !is_true(device, condition) : trip == length) break;
      Addresses arguments = now;
      Addresses results = next;
      for (size_t i = 0; i < sequence_steps.size(); ++i) arguments.push_back(sequences[i] + trip * sequence_steps[i]);
      for (size_t i = 0; i < stack_steps.size(); ++i) results.push_back(stacks[i] + trip * stack_steps[i]);
      body.run(run, arguments, results);
      std::swap(now, next);
    }
    for (size_t i = 0; i < carried.size(); ++i) {
      const View& layout = carried[i];
      if (now[i] != at[i])
        copy(device, {now[i], layout.dtype, layout.shape, layout.strides},
             {at[i], layout.dtype, layout.shape, layout.strides});
    }
  }
};

int64_t first_step(const NDArray& array) { return array.strides()[0] * size_of(array.dtype()); }

std::unique_ptr<Kernel> prepare_while(Planner& planner) {
  const Node& node = planner.node();
  const Values& inputs = planner.inputs();
  Values operands;
  for (size_t i = 0; i < node.outputs.size(); ++i) operands.emplace_back(planner.make_output(i));
  const Values state(operands.begin(), operands.begin() + static_cast<ptrdiff_t>(node.carried));
  std::vector<View> carried;
  Strides stack_steps;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const NDArray output = operands[i].dense();
    if (i >= node.carried) {
      stack_steps.push_back(first_step(output));
      continue;
    }
    planner.add_copy(inputs[i].dense(), output);
    carried.push_back(layout_of(output));
    operands.emplace_back(planner.temporary(output.dtype(), output.shape(), {}));
  }
  Values arguments = state;
  Strides sequence_steps;
  const int64_t length = inputs.size() > node.carried ? inputs.back().dense().shape()[0] : 0;
  for (size_t i = node.carried; i < inputs.size(); ++i) {
    const NDArray& sequence = operands.emplace_back(inputs[i]).dense();
    const Shape shape = sequence.shape();
    arguments.emplace_back(length > 0 ? sequence[0] : NDArray(sequence.dtype(), {shape.begin() + 1, shape.end()}));
    sequence_steps.push_back(first_step(sequence));
  }
  operands.emplace_back(planner.temporary(DType::Bool, {}, {}));
  Repetition loop{planner.device(),
                  carried,
                  stack_steps,
                  sequence_steps,
                  length,
                  Subplan(planner, node.regions[0], arguments, operands),
                  {}};
  if (sequence_steps.empty()) loop.test.emplace(planner, node.regions[1], state, operands);
  planner.count_inner_launches(checked_multiply(length, loop.body.launch_count()));
  planner.bind_all(operands);
  return calling_out(make_kernel("repeat", std::move(loop)));
}

}  // namespace

void plan_regions(Planner& planner) {
  planner.add_step(
      [&] { return planner.node().kind == Node::Kind::If ? prepare_if(planner) : prepare_while(planner); });
}

}  // namespace ndg::core
