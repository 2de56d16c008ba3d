// Copy elimination, on steps whose arrays have memory, so that the host can run them before and after it.
#include "graph/compiler/plan/copies.h"

#include <random>

#include "graph/backends/plan_context.h"
#include "graph/compiler/plan/mixed_precision.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

constexpr int64_t kWidth = 8;

void run(const PlannedStep& step) {
  const PlannedStep::Loop& loop = step.loop.value();
  const Values inputs = {step.operands[0]};
  const Values outputs = {step.operands[1]};
  const ArrayAccess from = ArrayAccess::read(inputs[0].dense());
  const ArrayAccess to = ArrayAccess::write(outputs[0].dense());
  LoopLayout layout(loop.program, loop.shape, inputs, outputs);
  layout.inputs[0].data = from.data;
  layout.outputs[0].data = to.data;
  run_program(loop.program, layout.launch_on(Device::cpu()));
}

// This is a chain of loops and copies, each of which sees the last one's result under any shape.
class Chain {
 public:
  explicit Chain(unsigned seed) : random_(seed) {
    NDArray value = input_.emplace(random_array(DType::Float32, any_shape(), -1, 1, seed));
    for (int i = 0; i < 6; ++i) {
      const Shape shape = any_shape();
      value = random_() % 2 == 0 ? add_copy(value.view(shape, c_strides(shape)))
                                 : add_centring(value.view(shape, c_strides(shape)));
    }
    result_ = value;
  }

  NDArray result() const {
    std::ranges::for_each(steps, run);
    return *result_;
  }

  bool is_temporary(const NDArray& array) const {
    return array.buffer() != input_->buffer() && array.buffer() != result_->buffer();
  }

  std::vector<PlannedStep> steps;

 private:
  Shape any_shape() {
    Shape shape = {1, 1, 1, kWidth};
    for (const int64_t factor : {2, 2, 2, 3, 3}) shape[random_() % 3] *= factor;
    return shape;
  }

  NDArray add(const Program& program, const NDArray& input, bool is_copy) {
    const NDArray output(DType::Float32, input.shape());
    steps.push_back({nullptr, {{"loop", program, input.shape(), 1, is_copy}}, {input, output}});
    return output;
  }

  NDArray add_copy(const NDArray& input) {
    Axes order = all_axes(input.rank());
    std::shuffle(order.begin(), order.end() - 1, random_);
    return add(identity_program(input.dtype()), input.permute(order), true);
  }

  NDArray add_centring(const NDArray& input) {
    Formula formula;
    formula.reduce_over(AxisSet().set(random_() % input.rank()));
    const Expr x = formula.input(0, input.dtype());
    return add(formula.finish({x - row_max(x) * 0.5}), input, false);
  }

  std::mt19937 random_;
  std::optional<NDArray> input_;
  std::optional<NDArray> result_;
};

TEST(Copies, BecomeStridesAndChangeNoResult) {
  size_t eliminated = 0;
  for (unsigned seed = 0; seed < 300; ++seed) {
    const Chain plain(seed);
    Chain changed(seed);
    eliminate_copies(changed.steps, [&](const NDArray& array) { return changed.is_temporary(array); });
    eliminated += plain.steps.size() - changed.steps.size();
    ASSERT_TRUE(agree(changed.result(), plain.result())) << "seed " << seed;
  }
  EXPECT_GT(eliminated, 500);
}

}  // namespace
}  // namespace ndg::core::test
