// Plain numbers and checked casts in C++. The whole rule is tested from Python, which shares it.
#include <gmock/gmock.h>

#include "ndgraph/ops.hpp"

namespace ndg {
namespace {

using testing::ElementsAre;

auto fails_with(const std::string& text) { return testing::ThrowsMessage<Error>(testing::HasSubstr(text)); }

Array bytes() { return Array::of<uint8_t>({3}, {1, 200, 255}); }

TEST(PlainNumbers, KeepTheirValuesInAnOpsBody) {
  Op("with_numbers")
      .inputs({"x"})
      .body([](Trace& x) { return Terms{x[0] < 256, x[0] + 1000, -1 * x[0], x[0] - 1U, x[0] * 0.5}; })
      .declare(NDG_OP_REPLACES);
  const std::vector<Array> results = Call("with_numbers").input(bytes()).run();
  EXPECT_THAT(results[0].read<uint8_t>(), ElementsAre(1, 1, 1));
  EXPECT_THAT(results[1].read<int64_t>(), ElementsAre(1001, 1200, 1255));
  EXPECT_THAT(results[2].read<int64_t>(), ElementsAre(-1, -200, -255));
  EXPECT_THAT(results[3].read<uint8_t>(), ElementsAre(0, 199, 254));
  EXPECT_THAT(results[4].read<float>(), ElementsAre(0.5, 100, 127.5));
}

TEST(PlainNumbers, FollowTheArraysOfAnEagerCall) {
  EXPECT_EQ(Call("add").input(bytes()).input(Array::number(0)).run()[0].dtype(), NDG_UINT8);
  EXPECT_EQ(Call("add").input(bytes()).input(Array::scalar<int64_t>(0)).run()[0].dtype(), NDG_INT64);
  EXPECT_THAT(Call("multiply").input(Array::number(0.1)).input(Array::scalar(1.0)).run()[0].read<double>(),
              ElementsAre(0.1));
}

TEST(PlainNumbers, AreRefusedWhereNoOpTypesThem) {
  Builder builder;
  EXPECT_THAT([&] { builder.finish({builder.number(Array::number(1))}); }, fails_with("can only be an op's input"));
  EXPECT_THAT([&] { builder.number(bytes()); }, fails_with("expected one of ndg_number_create"));
  const float single = 1;
  EXPECT_THAT([&] { Array::from(ndg_number_create, NDG_FLOAT32, &single); }, fails_with("got float32"));
}

TEST(CheckedCasts, RefuseToChangeANumber) {
  EXPECT_THAT(bytes().convert_checked(NDG_INT16).read<int16_t>(), ElementsAre(1, 200, 255));
  EXPECT_THAT([&] { bytes().convert_checked(NDG_INT8); }, fails_with("got 200"));
}

}  // namespace
}  // namespace ndg
