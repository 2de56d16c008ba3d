#include "loops/cpu/tile_code.h"

#include <algorithm>

namespace ndg::core::cpu {
namespace {

// Further constants are filled in again for each tile, so that they do not crowd the cache.
constexpr size_t kMaxResidentConstants = 16;

// The compiler first gives every result a name of its own, and then maps the names onto registers by linear scan.
class Compiler {
 public:
  Compiler(const Program& program, const Schedule& schedule, const LoopNest& nest, FoldDirection direction,
           bool is_in_place)
      : program_(program),
        schedule_(schedule),
        nest_(nest),
        direction_(direction),
        is_in_place_(is_in_place),
        for_row_(program.instructions.size(), -1),
        for_element_(program.instructions.size(), -1),
        is_hoisted_(program.instructions.size()) {}

  TileCode compile() {
    for (const RowPass& pass : schedule_.passes) add_pass(pass);
    add_stores();
    assign_registers();
    return std::move(code_);
  }

 private:
  int new_name(bool lasting) {
    is_lasting_.push_back(lasting);
    return static_cast<int>(is_lasting_.size()) - 1;
  }

  DType type_of(int index) const { return compute_type(program_.instructions[index].dtype); }

  ComputeKernel kernel_for(const Instruction& instruction) const {
    const DType argument_type = type_of(instruction.arguments().back());
    if (instruction.primitive == Primitive::Cast) return cast_kernel(argument_type, instruction.dtype);
    if (instruction.domain() == Domain::Random) return random_kernel(instruction.primitive);
    const ComputeKernel tuned = vector_math_kernel(instruction.primitive, argument_type);
    return tuned != nullptr ? tuned : arithmetic_kernel(instruction.primitive, argument_type);
  }

  // A lone result is a tile's last step, and an arithmetic kernel reads each element before it writes that one.
  bool may_write_directly(const Instruction& result) const {
    return !is_in_place_ ||
           (program_.outputs.size() == 1 && result.primitive != Primitive::Cast &&
            kernel_for(result) == arithmetic_kernel(result.primitive, type_of(result.arguments().back())));
  }

  int element_name(int index, Steps& steps) {
    if (for_element_[index] < 0) {
      for_element_[index] = new_name(false);
      steps.push_back({.kind = Step::Kind::Spread,
                       .result = for_element_[index],
                       .arguments = {for_row_[index]},
                       .load = load_kernel(type_of(index))});
    }
    return for_element_[index];
  }

  void add_constant(int index, bool of_row, Steps& steps) {
    const bool lasting = of_row || code_.constants.size() < kMaxResidentConstants;
    if (for_row_[index] >= 0) {
      for_element_[index] = for_row_[index];
      return;
    }
    for_element_[index] = new_name(lasting);
    if (lasting) for_row_[index] = for_element_[index];
    (lasting ? code_.constants : steps)
        .push_back({.kind = Step::Kind::Fill,
                    .result = for_element_[index],
                    .immediate = program_.instructions[index].immediate,
                    .load = load_kernel(type_of(index))});
  }

  // An input of one element, such as a scale, is the same on every tile, and so is what follows from such alone.
  bool is_uniform(int index) const {
    const Instruction& instruction = program_.instructions[index];
    if (instruction.primitive == Primitive::Input) {
      const auto stays = [&](const Dimension& loop) {
        return loop.size == 1 || loop.strides[nest_.operand_of[index]] == 0;
      };
      const bool has_many_tiles =
          trip_count(loops_from(nest_.kept, 0)) * trip_count(loops_from(nest_.reduced, 0)) > 2 * kTileCapacity;
      return has_many_tiles && std::ranges::all_of(nest_.kept, stays) && std::ranges::all_of(nest_.reduced, stays);
    }
    return instruction.primitive == Primitive::Cast && is_hoisted_[instruction.sources[0]];
  }

  void hoist(int index) {
    const Instruction& instruction = program_.instructions[index];
    Step step{.kind = Step::Kind::Compute, .result = for_row_[index] = new_name(true)};
    if (instruction.primitive == Primitive::Input) {
      step.kind = Step::Kind::Repeat;
      step.operand = nest_.operand_of[index];
      step.load = load_kernel(instruction.dtype);
    } else {
      step.compute = kernel_for(instruction);
      step.arguments.fill(for_row_[instruction.sources[0]]);
    }
    code_.constants.push_back(step);
    is_hoisted_[index] = true;
  }

  void add_step(int index, bool of_row, Steps& steps) {
    const Instruction& instruction = program_.instructions[index];
    if (instruction.is_constant()) return add_constant(index, of_row, steps);
    if (!of_row && !is_hoisted_[index] && code_.constants.size() < kMaxResidentConstants && is_uniform(index))
      hoist(index);
    if (is_hoisted_[index]) {
      for_element_[index] = for_row_[index];
      return;
    }
    Step step{.kind = Step::Kind::Compute, .immediate = instruction.immediate};
    if (instruction.is_operand()) {
      const bool is_input = instruction.primitive == Primitive::Input;
      step.kind = is_input ? Step::Kind::Load : Step::Kind::Position;
      step.operand = nest_.operand_of[index];
      step.load = is_input ? load_kernel(instruction.dtype) : position_kernel();
    } else {
      step.compute = kernel_for(instruction);
      for (size_t i = 0; const int argument : instruction.arguments()) {
        step.arguments.at(i++) = of_row ? for_row_[argument] : element_name(argument, steps);
      }
      std::fill(step.arguments.begin() + std::ssize(instruction.arguments()), step.arguments.end(), step.arguments[0]);
      const auto output = std::ranges::find(program_.outputs, index);
      const bool is_last_pass = code_.passes.size() == schedule_.passes.size();
      if (!of_row && is_last_pass && output != program_.outputs.end() && may_write_directly(instruction)) {
        step.operand = static_cast<int>(nest_.output_operand(output - program_.outputs.begin()));
      }
    }
    step.result = (of_row ? for_row_ : for_element_)[index] = new_name(of_row);
    steps.push_back(step);
  }

  void add_pass(const RowPass& pass) {
    TileCode::PassCode& code = code_.passes.emplace_back();
    for (int index : pass.row_steps) add_step(index, true, code.row_steps);
    for (size_t index = 0; index < for_element_.size(); ++index) {
      if (schedule_.is_row_value[index]) for_element_[index] = -1;
    }
    for (int index : pass.element_steps) add_step(index, false, code.element_steps);
    for (int index : pass.reductions) {
      const Instruction& reduction = program_.instructions[index];
      const int elements = element_name(reduction.sources[0], code.element_steps);
      for_row_[index] = new_name(true);
      code.element_steps.push_back(
          {.kind = Step::Kind::Fold,
           .result = for_row_[index],
           .arguments = {elements},
           .fold = fold_kernel(reduction.primitive, type_of(reduction.sources[0]), direction_)});
      code.totals.push_back({.start = {.kind = Step::Kind::Fill,
                                       .result = for_row_[index],
                                       .immediate = identity_bits(reduction),
                                       .load = load_kernel(type_of(index))},
                             .merge = fold_kernel(reduction.primitive, type_of(index), FoldDirection::DownColumns)});
    }
  }

  void add_stores() {
    for (size_t output = 0; output < program_.outputs.size(); ++output) {
      const int index = program_.outputs[output];
      const bool of_row = schedule_.is_row_value[index];
      const size_t operand = nest_.output_operand(output);
      (of_row ? code_.row_stores : code_.passes.back().element_steps)
          .push_back({.kind = Step::Kind::Store,
                      .arguments = {(of_row ? for_row_ : for_element_)[index]},
                      .operand = static_cast<int>(operand),
                      .store = store_kernel(nest_.operands[operand].dtype)});
    }
  }

  static std::span<int> arguments_of(Step& step) {
    if (step.kind == Step::Kind::Compute) return step.arguments;
    const bool has_one =
        step.kind == Step::Kind::Spread || step.kind == Step::Kind::Fold || step.kind == Step::Kind::Store;
    return {step.arguments.data(), has_one ? size_t{1} : size_t{0}};
  }

  std::vector<Step*> steps_in_order() {
    std::vector<Step*> order;
    const auto add = [&](Steps& steps) {
      for (Step& step : steps) order.push_back(&step);
    };
    add(code_.constants);
    for (TileCode::PassCode& pass : code_.passes) {
      add(pass.row_steps);
      for (TileCode::Total& total : pass.totals) order.push_back(&total.start);
      add(pass.element_steps);
    }
    add(code_.row_stores);
    return order;
  }

  // Element steps repeat for each tile, so a lasting value never shares a register with a passing one.
  void assign_registers() {
    const std::vector<Step*> order = steps_in_order();
    std::vector<int> uses_left(is_lasting_.size());
    for (Step* step : order) {
      for (int name : arguments_of(*step)) ++uses_left[name];
    }
    std::vector<int> register_of(is_lasting_.size(), -1);
    std::vector<int> unused;
    for (Step* step : order) {
      if (step->result >= 0) {
        int& chosen = register_of[step->result];
        if (chosen < 0 && !is_lasting_[step->result] && !unused.empty()) {
          chosen = unused.back();
          unused.pop_back();
        }
        if (chosen < 0) chosen = code_.registers++;
        step->result = chosen;
      }
      for (int& name : arguments_of(*step)) {
        if (--uses_left[name] == 0 && !is_lasting_[name]) unused.push_back(register_of[name]);
        name = register_of[name];
      }
    }
  }

  const Program& program_;
  const Schedule& schedule_;
  const LoopNest& nest_;
  FoldDirection direction_;
  bool is_in_place_;
  TileCode code_;
  // These hold each instruction's current name as a value of rows, and as a value of elements.
  std::vector<int> for_row_;
  std::vector<int> for_element_;
  std::vector<bool> is_hoisted_;
  std::vector<bool> is_lasting_;
};

}  // namespace

TileCode compile(const Program& program, const Schedule& schedule, const LoopNest& nest, FoldDirection direction,
                 bool is_in_place) {
  return Compiler(program, schedule, nest, direction, is_in_place).compile();
}

}  // namespace ndg::core::cpu
