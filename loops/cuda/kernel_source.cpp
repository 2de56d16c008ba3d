#include "loops/cuda/kernel_source.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <ranges>

#include "loops/cuda/embedded_sources.h"
#include "loops/jumps.h"
#include "loops/schedule.h"

namespace ndg::core::cuda {
namespace {

bool is_narrow_float(DType dtype) { return is_half(dtype) || dtype == DType::Float8E4M3; }

bool has_half_output(const Program& program) {
  return std::ranges::any_of(program.outputs,
                             [&](int output) { return is_narrow_float(program.instructions[output].dtype); });
}

// A row in registers is short, and is summed as a tree, so float32 is enough for the totals of a half type.
Program with_narrow_totals(Program program, const KernelLayout& layout) {
  if (layout.resident == 0 || !has_half_output(program)) return program;
  for (Instruction& each : program.instructions) {
    if (each.primitive != Primitive::Sum) continue;
    const Instruction& term = program.instructions[each.sources[0]];
    if (compute_type(term.dtype) == DType::Float32) {
      each.dtype = DType::Float32;
    } else if (term.primitive == Primitive::Cast && term.dtype == DType::Float64 && layout.ragged == 0 &&
               compute_type(program.instructions[term.sources[0]].dtype) == DType::Float32) {
      // A mean keeps its wide total, so that it is exact for equal values, but widens only each vector's sum.
      each.sources[0] = term.sources[0];
    }
  }
  return program;
}

// A half value is exact in float32, and so is the product of two. So where only sums read those, they need no float64.
Program with_narrow_terms(Program program, const KernelLayout& layout) {
  using enum Primitive;
  if (layout.sums_in_float32 == 0) return program;
  Program written = program;
  std::vector<bool> is_half_value;
  for (Instruction& each : program.instructions) {
    const bool reads_halves = !each.arguments().empty() &&
                              std::ranges::all_of(each.arguments(), [&](int source) { return is_half_value[source]; });
    is_half_value.push_back(each.primitive == Input
                                ? is_half(each.dtype)
                                : each.primitive == Cast && reads_halves &&
                                      (each.dtype == DType::Float32 || each.dtype == DType::Float64));
    const auto was_narrowed = [&](int source) {
      return program.instructions[source].dtype != written.instructions[source].dtype;
    };
    if (each.dtype == DType::Float64 && reads_halves && (each.primitive == Cast || each.primitive == Multiply)) {
      each.dtype = DType::Float32;
    } else if (each.primitive != Sum && std::ranges::any_of(each.arguments(), was_narrowed)) {
      return written;
    }
  }
  return program;
}

// A float32's last bits are lost anyway in a formula that is inexact and ends in half types alone, unless it then
// compares or rounds to whole numbers. A sum that is taken of those elements on the way needs no more bits than they.
bool may_approximate(const Program& program, const KernelLayout& layout) {
  const std::vector<bool> is_row_value = program.row_values();
  const auto is_narrow = [&](int output) {
    return is_half(program.instructions[output].dtype) || (layout.stores_early != 0 && is_row_value[output]);
  };
  return (program.uses(Primitive::Exp) || program.uses(Primitive::Erfc)) &&
         std::ranges::all_of(program.outputs, is_narrow) && !jumps(program);
}

Schedule schedule_of(const Program& program, const KernelLayout& layout) {
  Schedule schedule(program, layout.resident != 0);
  if (layout.stores_early == 0) return schedule;
  std::vector<int> steps;
  std::ranges::set_union(schedule.passes.front().element_steps, schedule.passes.back().element_steps,
                         std::back_inserter(steps));
  schedule.passes.front().element_steps = std::move(steps);
  schedule.has_element_outputs = false;
  return schedule;
}

// Marks the values of elements that are the same for all of a thread's items.
std::vector<bool> find_hoisted(const Program& program, const LoopNest& nest, const KernelLayout& layout) {
  std::vector<bool> is_hoisted(program.instructions.size());
  if (layout.invariant == 0) return is_hoisted;
  const std::vector<bool> is_row_value = program.row_values();
  for (size_t i = 0; i < is_hoisted.size(); ++i) {
    const Instruction& each = program.instructions[i];
    const auto is_shared = [&](int argument) { return is_hoisted[argument] || is_row_value[argument]; };
    is_hoisted[i] = each.is_operand() ? layout.is_invariant(nest.operand_of[i])
                                      : !is_row_value[i] && std::ranges::all_of(each.arguments(), is_shared);
  }
  return is_hoisted;
}

// Instruction i is `r<i>[lane]` as a value of rows, and `v<i>[item][lane]` as a value of elements.
class Printer {
 public:
  Printer(const Program& program, const LoopNest& nest, const KernelPlan& plan)
      : program_(program),
        nest_(nest),
        plan_(plan),
        layout_(plan.layout),
        schedule_(schedule_of(program, layout_)),
        is_hoisted_(find_hoisted(program, nest, layout_)),
        may_approximate_(may_approximate(program, layout_)) {}

  std::string print() {
    print_constants();
    line("{}", kFormulaKernelSource);
    line("extern \"C\" __global__ void __launch_bounds__(kBlock{}) kernel(const __grid_constant__ {}) {{",
         blocks_on_multiprocessor(), layout_.batched != 0 ? "Batch batch" : "Arguments a");
    for (int i = 0; i < std::ssize(program_.instructions); ++i) {
      line("{0} r{1}[kRowLanes], v{1}[kItems][kLanes];", type_of(i), i);
    }
    line("take_turn();\nconstexpr int item = 0;");
    if (layout_.summed != 0) {
      print_rows_with_sums();
    } else if (layout_.reduced_loops > 0) {
      line("const Cursor row = Cursor().seek_kept(a, team_number(a));");
      print_reduction();
    } else if (layout_.tile > 0) {
      print_tiled_map();
    } else if (layout_.batched != 0) {
      line("const int part = batch.own_part();\nconst Arguments a = batch.arguments_of(part);");
      line("const Unsigned block = blockIdx.x - Unsigned(batch.parts[part].first_block);");
      print_items(schedule_.passes[0], "Cursor().seek_kept(a, (block * kItems + item) * kBlock + threadIdx.x)");
    } else if (layout_.invariant != 0) {
      print_hoisted(schedule_.passes[0], "cursor_in_column(a, 0)");
      line("for (Index first = 0; first * Index(a.loop[1].trips) < Index(a.loop[1].size); first += kItems) {{");
      print_items(schedule_.passes[0], "cursor_in_column(a, first + item)");
      line("}}");
    } else {
      line("UNROLLED for (int item = 0; item < kItems; ++item) {{");
      line("const Cursor at = Cursor().seek_kept(a, (Unsigned(blockIdx.x) * kItems + item) * kBlock + threadIdx.x);");
      print_element_work(schedule_.passes[0]);
      line("}}");
    }
    line("}}");
    return std::move(source_);
  }

 private:
  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    fmt::format_to(std::back_inserter(source_), format, std::forward<Args>(args)...);
    source_ += '\n';
  }

  const Instruction& instruction(int index) const { return program_.instructions[index]; }
  std::string_view type_of(int index) const { return type_name(compute_type(instruction(index).dtype)); }
  std::string_view stored_type(size_t operand) const { return type_name(nest_.operands[operand].dtype); }

  bool is_summed(size_t output) const { return output < OutputSet().size() && OutputSet(layout_.summed)[output]; }

  // A team that takes several rows is one of as many as fit on the GPU at once, and so is a chunk.
  std::string blocks_on_multiprocessor() const {
    if (layout_.summed != 0) return ", 1024 / kBlock";
    return layout_.has_many_totals() ? fmt::format(", {}", KernelPlan::kThreadsWithManyTotals / layout_.block) : "";
  }

  // Such a sum is added up in float32 by each thread, and in float64 from there on.
  bool has_own_total(int reduction) const {
    return layout_.sums_in_float32 != 0 && instruction(reduction).primitive == Primitive::Sum &&
           compute_type(instruction(instruction(reduction).sources[0]).dtype) == DType::Float32;
  }

  std::string_view access_of(size_t operand) const {
    if (plan_.access[operand] == Access::Uniform) return "Access::Uniform";
    return plan_.access[operand] == Access::Vector ? "Access::Vector" : "Access::Strided";
  }

  int64_t parameters_before(int64_t index) const {
    return std::count_if(program_.instructions.begin(), program_.instructions.begin() + index,
                         [](const Instruction& each) { return each.primitive == Primitive::Parameter; });
  }

  std::string from_word(int index, const std::string& word) const {
    const bool is_narrow = size_of(compute_type(instruction(index).dtype)) == 4;
    return fmt::format("from_bits<{}>({}({}))", type_of(index), is_narrow ? "U32" : "U64", word);
  }

  std::string elements(int index) const { return fmt::format("v{}[{}]", index, is_hoisted_[index] ? "0" : "item"); }

  std::string name(int index, bool of_row) const {
    if (of_row || schedule_.is_row_value[index]) return fmt::format("r{}[l % kRowLanes]", index);
    return elements(index) + "[l]";
  }

  bool has_nonzero_limit(const Instruction& step) const {
    const Instruction& limit = instruction(step.sources[1]);
    return step.dtype == DType::Float32 && limit.primitive == Primitive::Literal &&
           std::bit_cast<float>(static_cast<uint32_t>(limit.immediate)) != 0;
  }

  // A cast that nothing reads is only stored, which rounds it anyway.
  bool is_rounded_by_store(int index) const {
    const Instruction& cast = instruction(index);
    const auto reads_it = [&](const Instruction& each) { return std::ranges::count(each.arguments(), index) > 0; };
    return is_narrow_float(cast.dtype) && compute_type(instruction(cast.sources[0]).dtype) == DType::Float32 &&
           std::ranges::none_of(program_.instructions, reads_it) && layout_.summed == 0 && layout_.batched == 0;
  }

  std::string expression(int index, bool of_row) const {
    const Instruction& step = instruction(index);
    std::vector<std::string> arguments;
    for (int argument : step.arguments()) arguments.push_back(name(argument, of_row));
    switch (step.primitive) {
      case Primitive::Literal: return from_word(index, fmt::format("{:#x}UL", step.immediate));
      case Primitive::Parameter: return from_word(index, fmt::format("a.parameter[{}]", parameters_before(index)));
      case Primitive::Maximum:
      case Primitive::Minimum:
        if (!has_nonzero_limit(step)) break;
        return fmt::format("{}({})", step.primitive == Primitive::Maximum ? "at_least" : "at_most",
                           fmt::join(arguments, ", "));
      case Primitive::Cast:
        if (is_rounded_by_store(index)) return arguments[0];
        return fmt::format("rounded<{}>({})", type_name(step.dtype), arguments[0]);
      case Primitive::Divide:
      case Primitive::Erfc:
      case Primitive::Exp:
        if (!may_approximate_ || compute_type(step.dtype) != DType::Float32) break;
        return fmt::format("quick_{}({})", info(step.primitive).function, fmt::join(arguments, ", "));
      default: break;
    }
    if (step.domain() == Domain::Random)
      arguments.insert(arguments.begin(), fmt::format("{{a.seed, a.draw, {}}}", step.immediate));
    return fmt::format("{}({})", info(step.primitive).function, fmt::join(arguments, ", "));
  }

  std::string combiner(int reduction, int of_type) const {
    return fmt::format("{}<{}>", info(instruction(reduction).primitive).function, type_of(of_type));
  }

  void print_constants() {
    line("using Index = {};\nusing Unsigned = {};", layout_.wide_index != 0 ? "I64" : "I32",
         layout_.wide_index != 0 ? "U64" : "U32");
    line("constexpr int kOperands = {}, kParameters = {};", nest_.operands.size(),
         parameters_before(std::ssize(program_.instructions)));
    line("constexpr int kKeptLoops = {}, kReducedLoops = {};", layout_.kept_loops, layout_.reduced_loops);
    line("constexpr int kLanes = {}, kRowLanes = {}, kLaneLoop = {};", layout_.lanes, layout_.row_lanes(),
         layout_.lane_loop);
    line("constexpr int kBlock = {}, kTile = {}, kItems = {};", layout_.block, layout_.tile, layout_.items);
    line("constexpr int kTeamLow = {}, kMaxTeamHigh = {};", layout_.team_low, layout_.max_team_high);
    line("constexpr bool kRagged = {}, kHasFixedTeam = {};", layout_.ragged != 0, layout_.has_fixed_team != 0);
  }

  bool draws_whole_blocks(const Instruction& step) const {
    return (step.primitive == Primitive::Uniform || step.primitive == Primitive::Normal) &&
           instruction(step.sources[0]).primitive == Primitive::Position &&
           plan_.access[nest_.operand_of[step.sources[0]]] == Access::Vector;
  }

  void print_element_step(int index) {
    const size_t operand = nest_.operand_of[index];
    if (instruction(index).primitive == Primitive::Position) {
      line("load_position(v{}[item], a, at, {});", index, operand);
    } else if (draws_whole_blocks(instruction(index))) {
      line("draw_lanes<{}_in>(v{}[item], RandomKey{{a.seed, a.draw, {}}}, v{}[item][0]);",
           info(instruction(index).primitive).function, index, instruction(index).immediate,
           instruction(index).sources[0]);
    } else if (instruction(index).primitive != Primitive::Input) {
      line("EACH_LANE {} = {};", name(index, false), expression(index, false));
    } else if (plan_.access[operand] == Access::Staged) {
      line("v{}[item][0] = widen(staged{}[across][down]);", index, operand);
    } else {
      line("load<{}, {}>(v{}[item], a, at, {});", access_of(operand), stored_type(operand), index, operand);
    }
  }

  void print_stores(bool of_row) {
    for (size_t output = 0; output < program_.outputs.size(); ++output) {
      const int index = program_.outputs[output];
      if (schedule_.is_row_value[index] != of_row) continue;
      if (is_summed(output)) {
        line("EACH_LANE if (at.has_lane(l)) sum{}[item][l] += v{}[item][l];", output, index);
        continue;
      }
      const size_t operand = nest_.output_operand(output);
      if (layout_.batched != 0 && plan_.loops[0]->strides[operand] == 0) {
        line("raise_flag<{}>({}, a, at, {});", stored_type(operand), elements(index), operand);
        continue;
      }
      line("store<{}, {}>({}, {});", access_of(operand), stored_type(operand),
           of_row ? fmt::format("r{}, a, row", index) : elements(index) + ", a, at", operand);
    }
  }

  void print_element_work(const RowPass& pass) {
    for (int index : pass.element_steps) print_element_step(index);
    for (int index : pass.reductions) {
      const int source = instruction(index).sources[0];
      if (schedule_.is_row_value[source]) line("EACH_LANE v{}[item][l] = {};", source, name(source, false));
      const bool is_own = has_own_total(index);
      line("fold<{}, {}>({}{}, {}, at);", combiner(index, is_own ? source : index), combiner(index, source),
           is_own ? "own" : "r", index, elements(source));
    }
    if (pass.reductions.empty() || layout_.stores_early != 0) print_stores(false);
  }

  void print_hoisted(const RowPass& pass, std::string_view cursor) {
    if (layout_.invariant == 0) return;
    line("{{\nconst Cursor at = {};", cursor);
    for (int index : pass.element_steps) {
      if (is_hoisted_[index]) print_element_step(index);
    }
    line("}}");
  }

  // A thread takes several trips at a time, so that their loads are in flight together.
  void print_items(RowPass pass, std::string_view cursor) {
    const auto is_load = [&](int index) {
      return instruction(index).primitive == Primitive::Input && !layout_.is_shared_by_rows(nest_.operand_of[index]);
    };
    const auto for_each_item = [&](const auto& print_work) {
      line("UNROLLED for (int item = 0; item < kItems; ++item) {{\nconst Cursor at = {};", cursor);
      print_work();
      line("}}");
    };
    std::erase_if(pass.element_steps, [&](int index) { return is_hoisted_[index]; });
    for_each_item([&] {
      for (int index : pass.element_steps | std::views::filter(is_load)) print_element_step(index);
    });
    std::erase_if(pass.element_steps, is_load);
    for_each_item([&] { print_element_work(pass); });
  }

  // Threads run down the tile to read a staged operand, and across it for everything else.
  void print_tiled_map() {
    for (size_t operand = 0; operand < nest_.first_output; ++operand) {
      if (plan_.access[operand] != Access::Staged) continue;
      line("__shared__ {} staged{}[kTile][kTile + 1];", stored_type(operand), operand);
      line("UNROLLED for (int turn = 0; turn < kTile; turn += kBlock / kTile) {{");
      line("const int down = threadIdx.x % kTile, across = turn + threadIdx.x / kTile;");
      line("const Cursor at = cursor_in_tile(a, across, down);");
      line(
          "staged{0}[across][down] = at.is_whole() ? reinterpret_cast<const {1}*>(a.data[{0}])[at.offset[{0}]] : "
          "{1}{{}};\n}}",
          operand, stored_type(operand));
    }
    line("__syncthreads();");
    line("#pragma unroll 4\nfor (int turn = 0; turn < kTile; turn += kBlock / kTile) {{");
    line("const int across = threadIdx.x % kTile, down = turn + threadIdx.x / kTile;");
    line("const Cursor at = cursor_in_tile(a, across, down);");
    print_element_work(schedule_.passes[0]);
    line("}}");
  }

  void print_sweep(const RowPass& pass) {
    print_hoisted(pass, "row");
    if (layout_.resident != 0) {
      line("{{\nconstexpr Unsigned first = 0;");
    } else {
      line("for (Unsigned first = blockIdx.y * kItems * members(a); first < Unsigned(a.reduced_trips);");
      line("     first += gridDim.y * kItems * members(a)) {{");
    }
    print_items(pass, "row.seek_reduced(a, first + item * members(a) + team_member(a))");
    line("}}");
  }

  void print_reducing_pass(const RowPass& pass, size_t number, int first_partial) {
    const auto for_each_total = [&](fmt::format_string<int&, std::string, int> format) {
      for (int partial = first_partial; int index : pass.reductions)
        line(format, index, combiner(index, index), partial++);
    };
    for (int index : pass.reductions) {
      line("EACH_ROW_LANE r{}[l] = {};", index,
           from_word(index, fmt::format("{:#x}UL", identity_bits(instruction(index)))));
    }
    if (layout_.chunked != 0) {
      line("if (a.pass > {}) {{", number);
      for_each_total("fold_partials<{1}>(r{0}, a, row, {2});");
      line("}} else");
    }
    auto own_totals = pass.reductions | std::views::filter([&](int index) { return has_own_total(index); });
    line("{{");
    for (int index : own_totals) line("F32 own{}[kRowLanes] = {{}};", index);
    print_sweep(pass);
    for (int index : own_totals) line("EACH_ROW_LANE r{0}[l] = own{0}[l];", index);
    line("}}");
    for_each_total("share_totals<{1}>(r{0}, a);");
    if (layout_.chunked != 0) {
      line("if (a.pass == {}) {{", number);
      for_each_total("save_partial(r{0}, a, row, {2});");
      line("return;\n}}");
    }
  }

  void print_reduction() {
    int partials = 0;
    for (size_t number = 0; const RowPass& pass : schedule_.passes) {
      for (int index : pass.row_steps) line("EACH_ROW_LANE {} = {};", name(index, true), expression(index, true));
      if (!pass.reductions.empty()) print_reducing_pass(pass, number++, partials);
      partials += static_cast<int>(pass.reductions.size());
    }
    if (schedule_.has_element_outputs) print_sweep(schedule_.passes.back());
    line("if (team_member(a) == 0 && blockIdx.y == 0) {{");
    print_stores(true);
    line("}}");
  }

  // The whole block goes round together, as its teams share barriers.
  void print_rows_with_sums() {
    const auto for_each_sum = [&](const auto& print) {
      for (size_t output = 0; output < program_.outputs.size(); ++output) {
        if (is_summed(output)) print(output, nest_.output_operand(output));
      }
    };
    for_each_sum([&](size_t output, size_t) { line("F32 sum{}[kItems][kLanes] = {{}};", output); });
    line("const Unsigned team = team_number(a) < Unsigned(a.teams) ? team_number(a) : Unsigned(a.kept_trips);");
    line("for (Unsigned done = 0; done < Unsigned(a.kept_trips); done += Unsigned(a.teams)) {{");
    line("const Cursor row = Cursor().seek_kept(a, done + team);");
    print_reduction();
    line("}}");
    line("UNROLLED for (int item = 0; item < kItems; ++item) {{");
    line("const Cursor at = Cursor().seek_kept(a, team).seek_reduced(a, item * members(a) + team_member(a));");
    for_each_sum([&](size_t output, size_t operand) {
      line("store<{}, F32>(sum{}[item], a, at, {});", access_of(operand), output, operand);
    });
    line("}}");
  }

  const Program& program_;
  const LoopNest& nest_;
  const KernelPlan& plan_;
  const KernelLayout& layout_;
  Schedule schedule_;
  std::vector<bool> is_hoisted_;
  bool may_approximate_;
  std::string source_;
};

}  // namespace

Source kernel_source(const Program& program, const LoopNest& nest, const KernelPlan& plan) {
  // The special functions and the random numbers end the list of primitives.
  const auto is_rare = [](const Instruction& each) { return each.primitive >= Primitive::LogGamma; };
  return {Printer(with_narrow_terms(with_narrow_totals(program, plan.layout), plan.layout), nest, plan).print(),
          std::ranges::any_of(program.instructions, is_rare) ? Prelude::Whole : Prelude::Lean};
}

}  // namespace ndg::core::cuda
