#include "loops/cuda/engine.h"

#include <algorithm>
#include <bit>
#include <limits>

#include "libnd4j/error.h"
#include "loops/cuda/kernel_cache.h"
#include "loops/cuda/kernel_source.h"
#include "loops/schedule.h"

namespace ndg::core::cuda {
namespace {

// A kernel's arguments, registers and time to compile all grow with its inputs.
constexpr int64_t kMaxInputsPerKernel = 32;

// This class packs the words of formula_kernel.cuh's Arguments.
class Arguments {
 public:
  Arguments(const Program& program, const LoopNest& nest, const KernelPlan& plan, const Draw& draw,
            std::byte* partials) {
    for (const Operand& operand : nest.operands) add(reinterpret_cast<uintptr_t>(operand.data));
    for (size_t loop = 0; loop < plan.loops.size(); ++loop) {
      add(plan.loops[loop]->size, std::max<int64_t>(plan.trips[loop], 1));
      for (int64_t stride : plan.loops[loop]->strides) add(stride);
    }
    add(plan.kept_trips, plan.reduced_trips, draw.seed, draw.counter, reinterpret_cast<uintptr_t>(partials),
        plan.chunks, std::countr_zero(static_cast<unsigned>(plan.team_high)));
    pass_word_ = words_.size();
    add(0);
    for (const Instruction& instruction : program.instructions) {
      if (instruction.primitive == Primitive::Parameter) add(instruction.immediate);
    }
    add(0);
  }

  std::span<const uint64_t> words() const { return {words_.data(), words_.size()}; }

  const void* for_pass(size_t pass) {
    words_[pass_word_] = pass;
    return words_.data();
  }

 private:
  template <typename... Words>
  void add(Words... words) {
    (words_.push_back(static_cast<uint64_t>(words)), ...);
  }

  SmallVector<uint64_t, 64> words_;
  size_t pass_word_ = 0;
};

void run_as_one_kernel(const Program& program, const Launch& launch) {
  LoopNest nest(program, launch.shape, launch.inputs, launch.outputs);
  const KernelPlan plan(program, nest, cuda_driver(launch.device).multiprocessors());
  require(plan.blocks <= std::numeric_limits<int32_t>::max(), "the shape {} is too large for one CUDA launch",
          launch.shape);
  const Kernel kernel(launch.device, plan.signature(program), [&] { return kernel_source(program, nest, plan); });
  LaunchGeometry geometry{.grid = {static_cast<uint32_t>(plan.blocks), static_cast<uint32_t>(plan.chunks)},
                          .block = {static_cast<uint32_t>(plan.layout.block), 1},
                          .starts_early = true};
  if (plan.chunks == 1)
    return kernel.launch(geometry, Arguments(program, nest, plan, launch.draw, nullptr).for_pass(0));

  const int64_t reductions = std::ranges::count(program.instructions, Domain::Reduction, &Instruction::domain);
  const Scratch partials(launch.device, DType::UInt64,
                         {reductions, plan.chunks, plan.kept_trips, plan.layout.row_lanes()});
  Arguments arguments(program, nest, plan, launch.draw, partials.data);
  const Schedule schedule(program, false);
  for (size_t pass = 0; pass < schedule.passes.size(); ++pass) {
    const bool stores_late = schedule.has_element_outputs && plan.layout.stores_early == 0;
    if (pass + 1 == schedule.passes.size() && !stores_late) geometry.grid[1] = 1;
    kernel.launch(geometry, arguments.for_pass(pass));
  }
}

// MapInParts runs a map of many inputs as several kernels. A value that a later kernel needs waits in a temporary
// array.
class MapInParts {
 public:
  MapInParts(const Program& program, const Launch& launch)
      : program_(program), launch_(launch), last_use_(program.instructions.size()), saved_(last_use_.size()) {
    for (size_t i = 0; i < last_use_.size(); ++i) {
      for (int argument : program.instructions[i].arguments()) last_use_[argument] = i;
    }
    for (int output : program.outputs) last_use_[output] = last_use_.size();
  }

  void run() {
    size_t begin = 0;
    int64_t inputs = 0;
    for (size_t end = 0; end < last_use_.size(); ++end) {
      if (program_.instructions[end].primitive != Primitive::Input || ++inputs <= kMaxInputsPerKernel) continue;
      run_part(std::exchange(begin, end), end);
      inputs = 1;
    }
    run_part(begin, last_use_.size());
  }

 private:
  // Returns the instruction's index in the current part, to which it is added on first use.
  int local(int index) {
    if (const auto known = local_.find(index); known != local_.end()) return known->second;
    Instruction instruction = program_.instructions[index];
    if (saved_[index] || instruction.primitive == Primitive::Input) {
      inputs_.push_back(saved_[index] ? static_cast<const View&>(*saved_[index])
                                      : launch_.inputs[instruction.immediate]);
      instruction = {.primitive = Primitive::Input, .dtype = inputs_.back().dtype, .immediate = inputs_.size() - 1};
    }
    for (size_t i = 0; i < instruction.arguments().size(); ++i)
      instruction.sources.at(i) = local(instruction.sources.at(i));
    part_.instructions.push_back(instruction);
    return local_[index] = static_cast<int>(part_.instructions.size()) - 1;
  }

  void add_output(int index, const View& view) {
    const Instruction stored{.primitive = Primitive::Cast, .dtype = view.dtype, .sources = {local(index)}};
    part_.outputs.push_back(static_cast<int>(part_.instructions.size()));
    part_.instructions.push_back(stored);
    outputs_.push_back(view);
  }

  void run_part(size_t begin, size_t end) {
    part_ = {};
    local_.clear();
    inputs_.clear();
    outputs_.clear();
    for (size_t i = begin; i < end; ++i) local(static_cast<int>(i));
    if (end == last_use_.size()) {
      for (size_t i = 0; i < program_.outputs.size(); ++i) add_output(program_.outputs[i], launch_.outputs[i]);
    } else {
      for (size_t i = begin; i < end; ++i) {
        const Instruction& instruction = program_.instructions[i];
        if (last_use_[i] < end || instruction.domain() == Domain::Leaf) continue;
        saved_[i] = std::make_unique<Scratch>(launch_.device, compute_type(instruction.dtype), launch_.shape);
        add_output(static_cast<int>(i), *saved_[i]);
      }
    }
    if (!outputs_.empty()) run_as_one_kernel(part_, {launch_.device, launch_.shape, inputs_, outputs_, launch_.draw});
    for (size_t i = 0; i < begin; ++i) {
      if (last_use_[i] < end) saved_[i].reset();
    }
  }

  const Program& program_;
  const Launch& launch_;
  std::vector<size_t> last_use_;
  std::vector<std::unique_ptr<Scratch>> saved_;
  Program part_;
  std::unordered_map<int, int> local_;
  std::vector<View> inputs_;
  std::vector<View> outputs_;
};

// Returns one set of vectors whose kernel serves every set of a batch: it is as long and as ill aligned as any.
std::vector<View> worst_vectors(const Program& program, const LoopBatch& batch) {
  constexpr uintptr_t kAlignment = 16;
  const int64_t count = std::max<int64_t>(std::ranges::max(batch.counts), kAlignment) | 1;
  uintptr_t low_bits = 0;
  for (const std::byte* address : batch.addresses) low_bits |= reinterpret_cast<uintptr_t>(address) % kAlignment;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::vector<View> vectors(batch.width(), {reinterpret_cast<std::byte*>(low_bits), DType::Float32, {count}, {1}});
  for (const Instruction& each : program.instructions) {
    if (each.primitive == Primitive::Input) vectors[each.immediate].dtype = each.dtype;
  }
  for (auto vector = vectors.end() - std::ssize(program.outputs); const int output : program.outputs)
    (vector++)->dtype = program.instructions[output].dtype;
  if (batch.raises_flag) vectors.back().strides = {0};
  return vectors;
}

}  // namespace

void run_batch(const Program& program, const LoopBatch& batch) {
  constexpr size_t kParts = 64;  // This is as in formula_kernel.cuh's Batch.
  const std::vector<View> vectors = worst_vectors(program, batch);
  LoopNest nest(program, vectors.front().shape, std::span(vectors).first(vectors.size() - program.outputs.size()),
                std::span(vectors).last(program.outputs.size()));
  KernelPlan plan(program, nest, cuda_driver(batch.device).multiprocessors());
  plan.layout.batched = 1;
  plan.layout.items = 2;
  const Kernel kernel(batch.device, plan.signature(program), [&] { return kernel_source(program, nest, plan); });
  const Arguments shared(program, nest, plan, {}, nullptr);
  for (size_t first = 0; first < batch.counts.size(); first += kParts) {
    std::vector<uint64_t> words(shared.words().begin(), shared.words().end());
    int64_t blocks = 0;
    for (size_t set = first; set < first + kParts; ++set) {
      const int64_t count = set < batch.counts.size() ? batch.counts[set] : 0;
      for (const Operand& operand : nest.operands)
        words.push_back(count > 0 ? reinterpret_cast<uintptr_t>(batch.addresses[set * batch.width() + operand.number])
                                  : 0);
      words.insert(words.end(), {static_cast<uint64_t>(count), static_cast<uint64_t>(blocks)});
      blocks += ceil_divide(count, int64_t{plan.layout.block} * plan.layout.items * plan.layout.lanes);
    }
    if (blocks == 0) continue;
    kernel.launch({.grid = {static_cast<uint32_t>(blocks), 1}, .block = {static_cast<uint32_t>(plan.layout.block), 1}},
                  words.data());
  }
}

int64_t count_partial_sums(const Program& program, const Launch& launch, OutputSet summed) {
  constexpr int64_t kThreadsPerMultiprocessor = 1024;
  constexpr int64_t kMinSaving = 2;
  if (std::ssize(launch.inputs) > kMaxInputsPerKernel) return 0;
  LoopNest nest(program, launch.shape, launch.inputs, launch.outputs);
  const int multiprocessors = cuda_driver(launch.device).multiprocessors();
  const KernelPlan plan(program, nest, multiprocessors, summed);
  const int64_t count = multiprocessors * kThreadsPerMultiprocessor / plan.members();
  // Misaligned addresses would leave each thread one lane.
  const bool always_fits = trip_count(loops_from(nest.reduced, 0)) <= KernelPlan::kMaxResidentRowLength;
  return plan.layout.resident != 0 && always_fits && plan.layout.kept_loops == 1 &&
                 plan.kept_trips >= kMinSaving * count
             ? count
             : 0;
}

void run_with_partial_sums(const Program& program, const Launch& launch, OutputSet summed, int64_t count) {
  LoopNest nest(program, launch.shape, launch.inputs, launch.outputs);
  const KernelPlan plan(program, nest, cuda_driver(launch.device).multiprocessors(), summed);
  const Kernel kernel(launch.device, plan.signature(program), [&] { return kernel_source(program, nest, plan); });
  const int64_t blocks = ceil_divide(count, plan.layout.block / plan.members());
  kernel.launch({.grid = {static_cast<uint32_t>(blocks), 1}, .block = {static_cast<uint32_t>(plan.layout.block), 1}},
                Arguments(program, nest, plan, launch.draw, nullptr).for_pass(count));
}

void precompile(const Program& program, const Launch& launch) {
  if (std::ssize(launch.inputs) > kMaxInputsPerKernel) return;
  LoopNest nest(program, launch.shape, launch.inputs, launch.outputs);
  const KernelPlan plan(program, nest, cuda_driver(launch.device).multiprocessors());
  ParallelJit::precompile(launch.device, plan.signature(program), [&] { return kernel_source(program, nest, plan); });
}

void run(const Program& program, const Launch& launch) {
  if (std::ssize(launch.inputs) > kMaxInputsPerKernel && !program.uses(Domain::Reduction)) {
    MapInParts(program, launch).run();
  } else {
    run_as_one_kernel(program, launch);
  }
}

}  // namespace ndg::core::cuda
