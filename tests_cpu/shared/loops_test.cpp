// The loop engines at the sizes where they change their ways, against plain loops.
#include <cmath>
#include <numeric>

#include "libnd4j/threads.h"
#include "ops/registry.h"
#include "tests_cpu/shared/support.h"

namespace ndg::core::test {
namespace {

using Loops = DeviceTest;

struct Case {
  int64_t outer;
  int64_t length;
  int64_t inner;
};

// Short, resident, long and chunked rows, in both directions, with and without a ragged end.
constexpr std::array<Case, 15> kCases = {{{1000, 3, 1},
                                          {37, 64, 1},
                                          {9, 1001, 1},
                                          {5, 4096, 1},
                                          {3, 20000, 1},
                                          {2, 300000, 1},
                                          {1, 262147, 1},
                                          {1, 3, 5000},
                                          {1, 700, 1028},
                                          {2, 40001, 7},
                                          {1, 9000, 64},
                                          {7, 33, 35},
                                          {1, 100000, 2},
                                          {1, 301, 4100},
                                          {4, 1, 9}}};

template <typename Visit>
void for_each_row(const Case& sizes, const std::vector<double>& elements, const Visit& visit) {
  for (int64_t line = 0; line < sizes.outer * sizes.inner; ++line) {
    const int64_t first = line / sizes.inner * sizes.length * sizes.inner + line % sizes.inner;
    std::vector<double> row(sizes.length);
    for (int64_t i = 0; i < sizes.length; ++i) row[i] = elements[first + i * sizes.inner];
    visit(row, first);
  }
}

TEST_F(Loops, ReduceRowsOfEveryLength) {
  for (const Case& sizes : kCases) {
    for (const DType dtype : {DType::Float32, DType::Float64, DType::Float16, DType::Int32}) {
      SCOPED_TRACE(fmt::format("{} [{}, {}, {}]", dtype, sizes.outer, sizes.length, sizes.inner));
      const NDArray x = random_array(dtype, {sizes.outer, sizes.length, sizes.inner}, -5, 5, 1);
      std::vector<double> sums;
      std::vector<double> positions;
      std::vector<double> softmax(x.count());
      for_each_row(sizes, elements_of(x), [&](const std::vector<double>& row, int64_t first) {
        sums.push_back(static_cast<double>(std::accumulate(row.begin(), row.end(), 0.0L)));
        positions.push_back(static_cast<double>(std::ranges::max_element(row) - row.begin()));
        const double total =
            std::accumulate(row.begin(), row.end(), 0.0, [](double sum, double each) { return sum + std::exp(each); });
        for (int64_t i = 0; i < sizes.length; ++i) softmax[first + i * sizes.inner] = row[i] - std::log(total);
      });
      EXPECT_TRUE(agree(run_one("reduce_sum", {x}, {{"axes", 1}}), array_of(dtype, {sizes.outer, sizes.inner}, sums)));
      EXPECT_TRUE(
          agree(run_one("argmax", {x}, {{"axes", 1}}), array_of(DType::Int64, {sizes.outer, sizes.inner}, positions)));
      EXPECT_TRUE(agree(run_one("log_softmax", {x}, {{"axis", 1}}), array_of(floating(dtype), x.shape(), softmax)));
    }
  }
}

TEST_F(Loops, ScanRowsOfEveryLength) {
  for (const Case& sizes : kCases) {
    const NDArray x = random_array(DType::Int32, {sizes.outer, sizes.length, sizes.inner}, -5, 5, 1);
    std::vector<double> totals(x.count());
    for_each_row(sizes, elements_of(x), [&](std::vector<double> row, int64_t first) {
      std::exclusive_scan(row.begin(), row.end(), row.begin(), 0.0);
      for (int64_t i = 0; i < sizes.length; ++i) totals[first + i * sizes.inner] = row[i];
    });
    EXPECT_TRUE(agree(run_one("running_sum", {x}, {{"axis", 1}, {"exclusive", true}}),
                      array_of(DType::Int32, x.shape(), totals)));
  }
}

TEST_F(Loops, TransposeInTiles) {
  for (const auto& [batch, rows, columns] : {Case{1, 64, 128}, {3, 131, 70}, {2, 9, 1000}, {1, 33, 31}}) {
    for (const DType dtype : {DType::Int8, DType::BFloat16, DType::Float32, DType::Int64}) {
      const NDArray x = random_array(dtype, {batch, rows, columns}, -50, 50, 1);
      const std::vector<double> elements = elements_of(x);
      std::vector<double> moved(elements.size());
      for (int64_t i = 0; i < x.count(); ++i)
        moved[i] = elements[i / (rows * columns) * rows * columns + i % rows * columns + i / rows % columns];
      EXPECT_EQ(elements_of(run_one("contiguous", {x.permute({0, 2, 1})})), moved);
    }
  }
}

TEST_F(Loops, MergeAnyNumberOfArraysInAnyMixOfLayouts) {
  for (const int count : {2, 8, 33, 300}) {
    Values arrays;
    std::vector<double> largest(size_t{67} * 70, -100);
    std::vector<double> first(largest.size());
    std::vector<double> sums(largest.size());
    for (int i = 0; i < count; ++i) {
      arrays.emplace_back(laid_out(random_array(i % 2 == 0 ? DType::Int16 : DType::Int32, {67, 70}, -90, 90, i),
                                   kLayouts.at(i % kLayouts.size())));
      for (size_t at = 0; const double element : elements_of(arrays.back().dense())) {
        if (element > largest[at]) first[at] = i;
        largest[at] = std::max(largest[at], element);
        sums[at++] += element;
      }
    }
    EXPECT_EQ(elements_of(run_one("mergemax", arrays)), largest);
    EXPECT_EQ(elements_of(run_one("mergemaxindex", arrays)), first);
    EXPECT_EQ(elements_of(run_one("mergeadd", arrays)), sums);
  }
}

TEST_F(Loops, MergesAreRightAtTheEndsOfEachType) {
  const auto merged = [](const char* op, DType dtype, const std::vector<double>& a, const std::vector<double>& b) {
    return elements_of(run_one(op, {array_of(dtype, {std::ssize(a)}, a), array_of(dtype, {std::ssize(b)}, b)}));
  };
  using testing::ElementsAre;
  using testing::IsNan;
  for (const DType dtype : {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64}) {
    EXPECT_THAT(merged("mergemax", dtype, {-INFINITY, NAN, 1, NAN}, {-INFINITY, 1, NAN, NAN}),
                ElementsAre(-INFINITY, IsNan(), IsNan(), IsNan()));
    EXPECT_THAT(merged("mergemaxindex", dtype, {-INFINITY, NAN, 1, NAN}, {-INFINITY, 1, NAN, NAN}),
                ElementsAre(0, 0, 1, 0));
  }
  EXPECT_THAT(merged("mergemax", DType::Int64, {-0x1p63}, {-0x1p63}), ElementsAre(-0x1p63));
  EXPECT_THAT(merged("mergemax", DType::UInt64, {0, 1}, {0, 0x1p63}), ElementsAre(0, 0x1p63));
  EXPECT_THAT(merged("mergeavg", DType::Float16, {60000}, {60000}), ElementsAre(60000));
  EXPECT_THAT(merged("mergeadd", DType::Int8, {100}, {100}), ElementsAre(-56));
}

TEST_F(Loops, SumAHundredMillionFloatsAccurately) {
  const NDArray tenths = run_one("fill", {}, {{"shape", 100'000'000}, {"value", 0.1}});
  EXPECT_NEAR(elements_of(run_one("reduce_sum", {tenths}))[0], 1e8 * 0.1F, 4);
  const NDArray columns = run_one("reshape", {tenths}, {{"shape", Axes{-1, 32}}});
  EXPECT_THAT(elements_of(run_one("reduce_mean", {columns}, {{"axes", 0}})),
              testing::Each(testing::DoubleNear(0.1F, 1e-8)));
}

TEST_F(Loops, ReachPastTwoToTheThirtyFirstElement) {
  constexpr int64_t kCount = (int64_t{1} << 31) + 21;
  const NDArray x = run_one("fill", {}, {{"shape", kCount}, {"value", 1}, {"dtype", DType::UInt8}});
  run("fill", {}, {{"shape", 1}, {"value", 7}, {"dtype", DType::UInt8}}, {x.view({1}, {1}, kCount - 2)});
  EXPECT_THAT(elements_of(run_one("argmax", {x})), testing::ElementsAre(kCount - 2));
  EXPECT_THAT(elements_of(run_one("countNonZero", {x})), testing::ElementsAre(kCount));
  EXPECT_THAT(elements_of(run_one("take", {x, array_of(DType::Int64, {2}, {kCount - 2, -1})})),
              testing::ElementsAre(7, 1));
}

TEST_F(Loops, OneSeedGivesOneStreamForAnyThreadsAndStrides) {
  for (const Generator generator : {Generator::Philox, Generator::Nd4j}) {
    for (const char* name :
         {"distribution_uniform", "distribution_gaussian", "distribution_gamma", "distribution_poisson"}) {
      const OpDecl& op = Registry::get().at(name);
      const auto draw = [&](Device device, int threads, const Values& output) {
        const ThreadLimit limit(threads);
        set_seed(5, generator);
        return run_op(op, {}, Attributes(op.attribute_specs, {{"shape", Axes{201, 303}}}), {device}, output)
            .front()
            .dense();
      };
      const NDArray first = draw(tested_device(), 1, {});
      EXPECT_TRUE(agree(first, draw(Device::cpu(), 1, {}))) << name;
      EXPECT_FALSE(agree(first, run_one(name, {}, {{"shape", first.shape()}}))) << name;
      for (const Layout layout : kLayouts)
        EXPECT_EQ(elements_of(draw(tested_device(), 3, {laid_out(first, layout)})), elements_of(first)) << name;
    }
  }
}

TEST_F(Loops, SumsDoNotDependOnTheThreadCount) {
  const NDArray x = random_array(DType::Float64, {700, 1500}, -1, 1, 1);
  for (const Axes& axes : {Axes{0}, Axes{1}, Axes{0, 1}}) {
    const auto sum_with = [&](int threads) {
      const ThreadLimit limit(threads);
      return elements_of(run_one("reduce_sum", {x}, {{"axes", axes}}));
    };
    EXPECT_EQ(sum_with(1), sum_with(5));
  }
}

TEST_F(Loops, ABadIndexIsAnErrorAndTheDeviceLives) {
  const NDArray table = array_of(DType::Float32, {3}, {5, 6, 7});
  EXPECT_THAT([&] { elements_of(run_one("gather", {table, array_of(DType::Int32, {2}, {1, 40000})})); },
              fails_with("gather: take: indices: index 40000 is out of range for an axis of size 3"));
  EXPECT_THAT(elements_of(run_one("gather", {table, array_of(DType::Int32, {1}, {2})})), testing::ElementsAre(7));
}

TEST_F(Loops, MultiplyMatricesPastOneBlock) {
  const int64_t rows = 131;
  const int64_t depth = 140;
  const int64_t columns = 83;
  for (const DType dtype : {DType::Float16, DType::Float32, DType::Float64, DType::Int32, DType::Int64}) {
    const NDArray a = random_array(dtype, {rows, depth}, -3, 3, 1);
    const NDArray b = random_array(dtype, {depth, columns}, -3, 3, 2);
    const std::vector<double> left = elements_of(a);
    const std::vector<double> right = elements_of(b);
    std::vector<double> product(rows * columns);
    for (int64_t i = 0; i < rows * columns * depth; ++i) {
      product[i / depth] +=
          left[i / depth / columns * depth + i % depth] * right[i % depth * columns + i / depth % columns];
    }
    for (const Layout layout : kLayouts) {
      EXPECT_TRUE(agree(run_one("matmul", {laid_out(a, layout), laid_out(b, layout)}),
                        array_of(dtype, {rows, columns}, product)));
    }
  }
}

}  // namespace
}  // namespace ndg::core::test
