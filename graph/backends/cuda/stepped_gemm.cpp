#include "graph/backends/cuda/stepped_gemm.h"

#include "graph/backends/cuda/limits.h"
#include "helpers/cuda/gemm/codes.h"
#include "helpers/cuda/gemm/direct_gemm.h"
#include "helpers/cuda/gemm/gemm.h"
#include "helpers/cuda/gemm/hopper_gemm.h"
#include "helpers/integer_epilogue.h"
#include "ops/core/activations.h"

namespace ndg::core::cuda_backend {
namespace {

using helpers::is_byte;
using helpers::cuda::DirectGemm;
using helpers::cuda::GemmSteps;
using helpers::cuda::GemmViews;
using helpers::cuda::HopperGemm;
using enum GemmStep::Kind;

constexpr int64_t kManyRows = 4096;

int64_t rounded_up(int64_t size, int64_t multiple) { return ceil_divide(size, multiple) * multiple; }

// This is the loop that applies steps to totals in memory.
class StepsLoop {
 public:
  // The steps that come before `first` have been applied already.
  StepsLoop(const SteppedGemm& gemm, const NDArray& totals, size_t first)
      : gemm_(gemm), first_(first), totals_(totals) {}

  void plan(PlanContext& context) {
    const GemmSteps& steps = gemm_.steps;
    const bool looks_up = !steps.empty() && steps.back().kind == Lookup;
    const NDArray result = looks_up ? context.temporary(steps.back().dtype, gemm_.result.shape(), {}) : gemm_.result;
    const Expr value = value_after(steps.size() - (looks_up ? 1 : 0), 0);
    // The planner makes a float32 a half itself, so that it stays finite.
    const Program program = formula_.finish({is_half(result.dtype()) ? value : cast(value, result.dtype())});
    context.add_loop("loop", program, result.shape(), inputs_, {result});
    if (!looks_up) return;
    context.add_step([&] {
      return make_kernel("lookup",
                         [device = context.device(), table = context.bind(gemm_.operands.back()),
                          codes = context.bind_view(result), to = context.bind(gemm_.result)](const RunContext& run) {
                           helpers::cuda::look_up_codes(device, run.at(table), run.view(codes), run.at(to));
                         });
    });
  }

 private:
  Expr read(const NDArray& array) {
    inputs_.emplace_back(array);
    return cast(formula_.input(inputs_.size() - 1, array.dtype()), compute_type(array.dtype()));
  }

  // Reads as many columns as the result has, from `column` on.
  Expr read_columns(const NDArray& array, int64_t column) {
    Shape shape = array.shape();
    shape.back() = gemm_.result.shape().back();
    return read(array.view(shape, array.strides(), column * array.strides().back()));
  }

  Expr read_rows(const NDArray& vector) { return read(vector.view({vector.count(), 1}, {vector.strides()[0], 0})); }

  static Expr dequantized(const GemmStep& step, const Expr& codes) {
    return (cast(codes, DType::Float32) - Expr::parameter(step.zero_point)) * Expr::parameter(double{step.scale});
  }

  // Returns the value after so many steps. Before a gate, it may be that of the columns in the second half.
  Expr value_after(size_t count, int64_t column) {
    if (count == first_) return read_columns(totals_, column);
    const GemmStep& step = gemm_.steps[count - 1];
    size_t first_operand = 0;
    for (size_t i = 0; i + 1 < count; ++i) first_operand += gemm_.steps[i].operand_count();
    const auto operand = [&](size_t i = 0) { return gemm_.operands[first_operand + i].dense(); };
    const Expr x = value_after(count - 1, column);
    switch (step.kind) {
      case SubtractProducts: return x - read_columns(operand(0), column) * read_rows(operand(1));
      case AddOffsets:
      case AddColumns: return x + read_columns(operand(), column);
      case MultiplyColumns: return x * read_columns(operand(), column);
      case MultiplyRows: return x * read_rows(operand());
      case AddResidual: return x + (is_byte(step.dtype) ? dequantized(step, read(operand())) : read(operand()));
      case ToFloat: return cast(x, DType::Float32);
      case Activate: return activated(step.activation, x);
      case Gate: return activated(step.activation, x) * value_after(count - 1, gemm_.result.shape().back());
      case Dequantize: return dequantized(step, x);
      case Quantize:
      case Lookup: break;
    }
    const Expr steps = Formula::apply(Primitive::Rint, {x / Expr::parameter(double{step.scale})});
    return cast(steps + Expr::parameter(step.zero_point), step.dtype);
  }

  const SteppedGemm& gemm_;
  size_t first_;
  const NDArray& totals_;
  Formula formula_;
  Values inputs_;
};

class GemmPlanner {
 public:
  GemmPlanner(std::string_view name, PlanContext& context, SteppedGemm gemm)
      : name_(name), context_(context), gemm_(std::move(gemm)), dtype_(gemm_.a.dtype()) {}

  void plan() {
    for (Value& operand : gemm_.operands) operand = context_.converted(operand.dense(), operand.dtype(), Axes());
    if (size_of(dtype_) == 1 || gemm_.window || gains_from_padding()) return plan_along_depth();
    // Every GEMM can read constant weights that are stored column by column, so all plans share one copy.
    const bool transposes = fits_own_kernels() && context_.is_constant(gemm_.b);
    gemm_.b = context_.converted(gemm_.b, dtype_, transposes ? std::optional(Axes{1, 0}) : std::nullopt);
    if (prefers_direct_kernel()) return add_direct_kernel();
    if (gemm_.gate.is_present()) apply_gate();
    prefers_hopper_kernel() ? add_hopper_kernel(gemm_.result, gemm_.steps, gemm_.operands) : plan_library_call();
  }

 private:
  int64_t rows() const { return gemm_.result.shape()[0]; }
  int64_t depth() const { return gemm_.b.shape()[gemm_.b.rank() - 2]; }
  int64_t columns() const { return gemm_.b.shape().back(); }
  int64_t matrices() const { return gemm_.b.rank() > 2 ? gemm_.b.shape()[0] : 1; }

  bool fits_own_kernels() const {
    return size_of(dtype_) <= 2 && DirectGemm::runs_on(context_.device()) && gemm_.result.strides()[1] == 1 &&
           gemm_.result.shape()[1] % HopperGemm::kColumnMultiple == 0 &&
           std::max({rows(), depth(), columns()}) <= HopperGemm::kMaxSize;
  }

  bool has_dense_depth() const {
    return depth() * size_of(dtype_) % HopperGemm::kDepthBytes == 0 && gemm_.a.strides()[1] == 1 &&
           gemm_.b.strides()[gemm_.b.rank() - 2] == 1;
  }

  // Returns the rows as [matrices, rows of each, columns].
  NDArray by_matrices(const NDArray& array) const {
    const int64_t each = rows() / matrices();
    const Strides& strides = array.strides();
    return array.view({matrices(), each, array.shape()[1]}, {each * strides[0], strides[0], strides[1]});
  }

  // Returns how many of the first steps are a bias, a residual and an activation that `takes` allows, in that order.
  size_t plain_steps(const std::function<bool(const helpers::Activation&)>& takes) const {
    size_t count = 0;
    const auto is_next = [&](GemmStep::Kind kind) {
      return count < gemm_.steps.size() && gemm_.steps[count].kind == kind;
    };
    for (const GemmStep::Kind kind : {AddColumns, AddResidual}) {
      if (is_next(kind) && gemm_.operands[count].dtype() == dtype_) ++count;
    }
    return is_next(Activate) && takes(gemm_.steps[count].activation) ? count + 1 : count;
  }

  // cuBLASLt's ReLU may turn NaN into 0 and its GELU is approximate, which only a lower precision excuses.
  size_t library_steps() const {
    if (matrices() > 1) return 0;
    return plain_steps([&](const helpers::Activation& activation) {
      return may_round_more(context_.options()) && helpers::cuda::libraries_take(library_activation(activation));
    });
  }

  bool library_needs_loop() const {
    return library_steps() < gemm_.steps.size() || gemm_.gate.is_present() || !gemm_.result.is_dense();
  }

  // With rows that are not aligned, cuBLASLt is several times slower than a copy that pads them.
  bool gains_from_padding() const {
    return is_half(dtype_) && depth() * size_of(dtype_) % HopperGemm::kDepthBytes != 0 && rows() >= kManyRows &&
           !gemm_.gate.is_present() && HopperGemm::runs_on(context_.device()) && fits_own_kernels();
  }

  bool prefers_direct_kernel() const {
    if (!fits_own_kernels() || !has_dense_depth() || plain_steps([](const auto&) { return true; }) < gemm_.steps.size())
      return false;
    return depth() <= DirectGemm::kMaxDepth &&
           (library_needs_loop() || rows() >= kManyRows || HopperGemm::runs_on(context_.device()));
  }

  // Ours hides its epilogues, and starts while the kernel before it ends. cuBLASLt gains for a long depth, since it has
  // larger tiles where they are many, and splits the depth among the SMs where they are few.
  bool prefers_hopper_kernel() const {
    constexpr int64_t kMaxDepthOfManyTiles = 1280;
    constexpr int64_t kMaxDepthOfFewTiles = 4096;
    constexpr int64_t kTile = 128;
    if (!HopperGemm::runs_on(context_.device()) || !fits_own_kernels() || !has_dense_depth()) return false;
    const int64_t tiles = ceil_divide(rows(), kTile) * ceil_divide(columns(), kTile);
    const bool has_many = tiles >= cuda_driver(context_.device()).multiprocessors();
    return library_needs_loop() || depth() <= (has_many ? kMaxDepthOfManyTiles : kMaxDepthOfFewTiles);
  }

  // The gate multiplies whichever is smaller: each example's rows, or a copy of the weights for it.
  void apply_gate() {
    const NDArray gate = std::exchange(gemm_.gate, {}).dense();
    const int64_t examples = gate.shape()[0];
    const auto gated = [&](const NDArray& matrix, int64_t each, int64_t step) {
      const Shape shape = {examples, each, depth()};
      const NDArray result = context_.temporary(dtype_, shape, {});
      Formula formula;
      const Expr product = cast(formula.input(0, dtype_), DType::Float32) * formula.input(1, gate.dtype());
      context_.add_loop("loop", formula.finish({product}), shape,
                        {matrix.view(shape, {step * matrix.strides()[0], matrix.strides()[0], matrix.strides()[1]}),
                         gate.view(shape, {gate.strides()[0], 0, gate.strides()[1]})},
                        {result});
      return result;
    };
    const int64_t pixels = rows() / examples;
    if (pixels >= 2 * columns() && fits_hopper_gemm(context_.device(), dtype_, columns())) {
      gemm_.b = gated(gemm_.b.permute({1, 0}), columns(), 0).permute({0, 2, 1});
    } else {
      gemm_.a = as_rows(context_, gated(gemm_.a, pixels, pixels));
    }
  }

  // make(layout) gives one of our kernels.
  template <typename Make>
  void add_own_kernel(const NDArray& result, const Values& operands, const Make& make) {
    const NDArray& b = gemm_.b;
    const Values arrays = {gemm_.window ? gemm_.a : by_matrices(gemm_.a),
                           b.view({matrices(), columns(), depth()}, {b.strides()[0], b.strides().back(), 1}), result,
                           gemm_.gate};
    GemmViews layout{layout_of(arrays[0]), layout_of(arrays[1]), layout_of(result), {},
                     gemm_.window,         layout_of(gemm_.gate)};
    for (const Value& operand : operands) layout.operands.push_back(layout_of(operand));
    context_.add_step([&] {
      context_.bind_all(arrays);
      context_.bind_all(operands);
      return make_kernel(name_, [kernel = make(layout), layout, device = context_.device(),
                                 owners = gemm_.owners](const RunContext& run) {
        GemmViews views = layout;
        std::byte* const* next = run.addresses;
        for (View* view : {&views.a, &views.b, &views.result, &views.gate}) view->data = *next++;
        set_addresses(views.operands, next);
        with_aligned(device, views, [&](const GemmViews& aligned) { kernel.run(aligned); });
      });
    });
  }

  void add_direct_kernel() {
    if (gemm_.gate.is_present()) gemm_.gate = context_.converted(gemm_.gate.dense(), dtype_, Axes());
    add_own_kernel(gemm_.result, gemm_.operands,
                   [&](const GemmViews& layout) { return DirectGemm(context_.device(), layout, gemm_.steps); });
  }

  void add_hopper_kernel(const NDArray& result, const GemmSteps& steps, const Values& operands) {
    add_own_kernel(result, operands,
                   [&](const GemmViews& layout) { return HopperGemm(context_.device(), layout, steps, is_exact()); });
  }

  void add_library_call(const NDArray& totals, size_t step_count) {
    Value bias;
    Value residual;
    helpers::cuda::LibraryOptions plain = library_options(context_.options());
    for (size_t i = 0; i < step_count; ++i) {
      const GemmStep& step = gemm_.steps[i];
      if (step.kind == AddColumns) bias = gemm_.operands[i];
      if (step.kind == AddResidual) residual = gemm_.operands[i];
      if (step.kind == Activate) plain.epilogue.activation = library_activation(step.activation);
    }
    helpers::cuda::prepare_matmul(context_.device(), dtype_);
    context_.add_step([&] {
      const bool is_batched = gemm_.b.rank() > 2;
      return make_kernel(
          name_, [device = context_.device(), plain, owners = gemm_.owners,
                  a = context_.bind_view(is_batched ? by_matrices(gemm_.a) : gemm_.a), b = context_.bind_view(gemm_.b),
                  to = context_.bind_view(is_batched ? by_matrices(totals) : totals), bias = context_.bind(bias),
                  residual = context_.bind(residual)](const RunContext& run) {
            helpers::cuda::LibraryOptions options = plain;
            options.epilogue.bias = run.at(bias);
            options.epilogue.residual = run.at(residual);
            const auto multiply = is_byte(a.layout.dtype) ? helpers::cuda::multiply_codes : helpers::cuda::matmul;
            multiply(device, run.view(a), run.view(b), run.view(to), options);
          });
    });
  }

  void plan_library_call() {
    const size_t taken = library_steps();
    if (taken == gemm_.steps.size()) return add_library_call(gemm_.result, taken);
    const NDArray totals = context_.temporary(dtype_, {rows(), columns()}, {});
    add_library_call(totals, taken);
    StepsLoop(gemm_, totals, taken).plan(context_);
  }

  // The integers of a float32 graph are followed by float32 arithmetic, unless the precision allows less.
  bool is_exact() const { return is_byte(dtype_) && !is_half(storage_type(context_.options(), DType::Float32)); }

  // The tensor cores read bytes only along the depth, as TMA does windows. Zeros pad the factors to sizes that suit.
  void plan_along_depth() {
    const int64_t multiple = HopperGemm::kDepthBytes / size_of(dtype_);
    const bool is_hopper = HopperGemm::runs_on(context_.device());
    const bool applies_steps =
        is_hopper && fits_own_kernels() && (!is_exact() || std::ranges::all_of(gemm_.steps, HopperGemm::is_exact));
    const Shape weights = {rounded_up(depth(), multiple), rounded_up(columns(), HopperGemm::kColumnMultiple)};
    gemm_.b = context_.converted(gemm_.b, is_half(dtype_) ? dtype_ : gemm_.b.dtype(), Axes{1, 0}, weights);
    Shape left = gemm_.a.shape();
    left.back() = rounded_up(left.back(), multiple);
    // TMA pads rows itself, if they are aligned.
    const bool suits = is_hopper ? gemm_.a.strides()[gemm_.a.rank() - 2] % multiple == 0 : left == gemm_.a.shape();
    if (!suits || gemm_.a.strides().back() != 1) gemm_.a = context_.converted(gemm_.a, dtype_, Axes(), left);
    if (applies_steps) return add_hopper_kernel(gemm_.result, gemm_.steps, gemm_.operands);
    const NDArray totals = context_.temporary(is_byte(dtype_) ? DType::Int32 : DType::Float32, {rows(), columns()}, {});
    is_hopper ? add_hopper_kernel(totals, {}, {}) : add_library_call(totals, 0);
    StepsLoop(gemm_, totals, 0).plan(context_);
  }

  std::string_view name_;
  PlanContext& context_;
  SteppedGemm gemm_;
  DType dtype_;
};

}  // namespace

void SteppedGemm::add_if_present(GemmStep::Kind kind, const Value& operand) {
  if (operand.is_present()) add({kind}, {operand});
}

void SteppedGemm::add(const GemmStep& step, const Values& its_operands) {
  if (step.kind == Activate && step.activation.is_none()) return;
  steps.push_back(step);
  operands.insert(operands.end(), its_operands.begin(), its_operands.end());
}

bool fits_hopper_gemm(Device device, DType dtype, int64_t columns) {
  return size_of(dtype) <= 2 && columns % HopperGemm::kColumnMultiple == 0 && HopperGemm::runs_on(device);
}

void plan_gemm(std::string_view name, PlanContext& context, SteppedGemm gemm) {
  GemmPlanner(name, context, std::move(gemm)).plan();
}

}  // namespace ndg::core::cuda_backend
