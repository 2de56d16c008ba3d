// Tests the calls that ND4J's back end makes, on memory that the caller owns. Plain loops give the expected values.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <span>

#include "ndgraph/ndgraph.h"

namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

constexpr int64_t kFloat32Flag = 0x2000;
constexpr int64_t kSubtract = 6;
constexpr int64_t kMatmulHash = -273014250715117663;
constexpr int64_t kGatherHash = 815645875345456061;

// This is a matrix somewhere in a vector of floats.
struct Matrix {
  int64_t rows;
  int64_t columns;
  int64_t row_stride;
  int64_t column_stride;
  int64_t offset = 0;

  int64_t at(int64_t row, int64_t column) const { return offset + row * row_stride + column * column_stride; }
};

class Call {
 public:
  Call(ndg_nd4j_family family, int64_t number, std::span<float> memory, const std::vector<Matrix>& matrices,
       size_t output_count = 1) {
    records_.reserve(matrices.size());
    for (const Matrix& each : matrices) {
      records_.push_back({2, each.rows, each.columns, each.row_stride, each.column_stride, kFloat32Flag, 0, 'c'});
      shape_infos_.push_back(records_.back().data());
      buffers_.push_back(&memory[each.offset]);
      sizes_.push_back(memory.subspan(each.offset).size_bytes());
    }
    given.size = sizeof given;
    given.family = family;
    given.number = number;
    given.input_count = matrices.size() - output_count;
    given.output_count = output_count;
    given.shape_infos = shape_infos_.data();
    given.buffers = buffers_.data();
    given.buffer_sizes = sizes_.data();
  }

  ndg_status run() const { return ndg_nd4j_run(&given); }

  ndg_nd4j_call given{};

 private:
  std::vector<std::array<int64_t, 8>> records_;
  std::vector<const int64_t*> shape_infos_;
  std::vector<void*> buffers_;
  std::vector<size_t> sizes_;
};

// The matrices have a few layouts and places, so that one layout is met with each kind of overlap.
class Nd4jCalls : public testing::TestWithParam<int64_t> {
 protected:
  Matrix any_matrix() {
    const int64_t size = GetParam();
    const int64_t step = 1 + pick(2);
    const int64_t offset = std::array<int64_t, 4>{0, 1, 2 * size * size + 1, 4 * size * size + 1}.at(pick(4));
    return pick(2) == 0 ? Matrix{size, size, size * step, step, offset} : Matrix{size, size, step, size * step, offset};
  }

  // The numbers are small and whole, so that every order of adding gives one sum.
  std::vector<float> any_memory() {
    std::vector<float> memory(6 * GetParam() * GetParam() + 1);
    std::ranges::generate(memory, [&] { return static_cast<float>(pick(9) - 4); });
    return memory;
  }

  template <typename Element>
  void expect_result(const Call& call, const std::vector<float>& memory, const Matrix& result, const Element& element) {
    std::vector<float> expected = memory;
    for (int64_t row = 0; row < result.rows; ++row) {
      for (int64_t column = 0; column < result.columns; ++column)
        expected[result.at(row, column)] = element(row, column);
    }
    ASSERT_EQ(call.run(), NDG_OK) << ndg_last_error();
    ASSERT_EQ(memory, expected);
  }

 private:
  int64_t pick(int64_t count) { return static_cast<int64_t>(random_() % count); }

  std::mt19937 random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp)
};
INSTANTIATE_TEST_SUITE_P(Sizes, Nd4jCalls, testing::Values(1, 5, 40));

TEST_P(Nd4jCalls, ALoopReadsItsInputsBeforeItOverwritesThem) {
  for (int round = 0; round < 400; ++round) {
    std::vector<float> memory = any_memory();
    const Matrix x = any_matrix();
    const Matrix y = any_matrix();
    const Matrix z = round % 3 == 0 ? x : any_matrix();
    expect_result(Call(NDG_ND4J_PAIRWISE, kSubtract, memory, {x, y, z}), memory, z,
                  [&](int64_t i, int64_t j) { return memory[x.at(i, j)] - memory[y.at(i, j)]; });
  }
}

TEST_P(Nd4jCalls, AMatmulAddsToAnOutputOfAnyLayout) {
  for (int round = 0; round < 100; ++round) {
    std::vector<float> memory = any_memory();
    const Matrix a = any_matrix();
    const Matrix b = any_matrix();
    const Matrix c = any_matrix();
    const std::array<int64_t, 2> transposes = {round % 2, 0};
    const std::array<double, 2> scales = {2, static_cast<double>(round % 3)};
    Call call(NDG_ND4J_CUSTOM, kMatmulHash, memory, {a, b, c});
    call.given.iargs = transposes.data();
    call.given.iarg_count = transposes.size();
    call.given.targs = scales.data();
    call.given.targ_count = scales.size();
    expect_result(call, memory, c, [&](int64_t i, int64_t j) {
      double sum = scales[1] * memory[c.at(i, j)];
      for (int64_t k = 0; k < a.columns; ++k)
        sum += scales[0] * memory[transposes[0] != 0 ? a.at(k, i) : a.at(i, k)] * memory[b.at(k, j)];
      return static_cast<float>(sum);
    });
  }
}

TEST(Nd4jCall, AnInputThatGivesAnAttributeIsReadOnEachCall) {
  constexpr int64_t kRelu = 39;
  std::vector<float> memory = {1, 2, 3, 0, 0, 0, 0};
  const Call call(NDG_ND4J_SCALAR, kRelu, memory, {{1, 3, 3, 1}, {1, 1, 1, 1, 3}, {1, 3, 3, 1, 4}});
  for (const float cutoff : {2.0F, 3.0F, 2.0F}) {
    memory[3] = cutoff;
    ASSERT_EQ(call.run(), NDG_OK) << ndg_last_error();
    EXPECT_THAT(std::span(memory).subspan(4), ElementsAre(cutoff, cutoff, 3));
  }
}

TEST(Nd4jCall, AResultFillsAnOutputOfAnotherShapeInCOrder) {
  constexpr int64_t kNegate = 3;
  std::vector<float> memory(12);
  std::iota(memory.begin(), memory.end(), 1);
  ASSERT_EQ(Call(NDG_ND4J_TRANSFORM_SAME, kNegate, memory, {{2, 3, 3, 1}, {3, 2, 1, 3, 6}}).run(), NDG_OK);
  EXPECT_THAT(std::span(memory).subspan(6), ElementsAre(-1, -3, -5, -2, -4, -6));
}

TEST(Nd4jCall, ShapesNeedNoOutputs) {
  std::vector<float> memory(12);
  const Call call(NDG_ND4J_CUSTOM, kMatmulHash, memory, {{2, 3, 3, 1}, {3, 4, 4, 1}}, 0);
  const int64_t* words = nullptr;
  size_t count = 0;
  ASSERT_EQ(ndg_nd4j_output_shapes(&call.given, &words, &count), NDG_OK) << ndg_last_error();
  EXPECT_THAT(std::span(words, count), ElementsAre(2, 2, 4, 4, 1, kFloat32Flag, 1, 'c', 32));
}

// The numbers are those of nd4j-native after setSeed(12345).
TEST(Nd4jCall, ARandomStateGivesNd4jsNumbersAndAdvances) {
  std::vector<float> memory(2);
  const std::array<int64_t, 2> shape = {1, 2};
  const std::array<uint64_t, 2> seeded = {12345, 12345 ^ 0xFFFFFFFFDEADBEEF};
  std::array state = seeded;
  Call call(NDG_ND4J_RANDOM, 0, memory, {{1, 2, 2, 1}});
  call.given.iargs = shape.data();
  call.given.iarg_count = shape.size();
  call.given.random_state = state.data();
  ASSERT_EQ(call.run(), NDG_OK) << ndg_last_error();
  EXPECT_THAT(memory, ElementsAreArray({0.6793502569198608F, 0.35508692264556885F}));
  EXPECT_NE(state, seeded);
}

TEST(Nd4jCall, AnArrayOutsideItsBufferIsRefusedEvenIfTheCallIsKnown) {
  std::vector<float> memory(8);
  const std::vector<Matrix> matrices = {{2, 2, 2, 1}, {2, 2, 2, 1}, {2, 2, 2, 1, 4}};
  ASSERT_EQ(Call(NDG_ND4J_PAIRWISE, kSubtract, memory, matrices).run(), NDG_OK);
  EXPECT_EQ(Call(NDG_ND4J_PAIRWISE, kSubtract, std::span(memory).first(7), matrices).run(), NDG_INVALID_ARGUMENT);
  EXPECT_THAT(ndg_last_error(), HasSubstr("subtract: output 0: the shape [2, 2] and the strides [2, 1] reach outside"));
}

TEST(Nd4jCall, BadCallsGiveAStatus) {
  std::vector<float> memory(8);
  const Matrix square = {2, 2, 2, 1};
  EXPECT_EQ(ndg_nd4j_run(nullptr), NDG_INVALID_ARGUMENT);
  EXPECT_EQ(Call(NDG_ND4J_PAIRWISE, 99, memory, {square, square, square}).run(), NDG_UNSUPPORTED);
  EXPECT_EQ(Call(NDG_ND4J_CUSTOM, 99, memory, {square, square}).run(), NDG_UNSUPPORTED);
  EXPECT_EQ(Call(NDG_ND4J_CUSTOM, kGatherHash, memory, {square, square, square}).run(), NDG_INVALID_ARGUMENT);
  EXPECT_EQ(Call(NDG_ND4J_PAIRWISE, kSubtract, memory, {square, square, {2, 2, 0, 1}}).run(), NDG_INVALID_ARGUMENT);
  EXPECT_THAT(ndg_last_error(), HasSubstr("output 0 has an element in several places"));
}

}  // namespace
