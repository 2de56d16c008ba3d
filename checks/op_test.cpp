#include "checks/suite.h"
#include "graph/custom/user_ops.h"
#include "libnd4j/cuda_driver.h"
#include "libnd4j/host_failures.h"
#include "libnd4j/interruption.h"
#include "ops/dialects.h"

namespace ndg::core::checks {

OpTest::OpTest(const OpDecl& checked, Device device)
    : op(checked), options{.device = device}, is_users(user_op_behind(checked) != nullptr) {}

void OpTest::expect(bool condition, std::string_view problem) {
  if (!condition) failures.emplace_back(problem);
}

void OpTest::expect_agreement(const Values& actual, const Values& expected) {
  require(actual.size() == expected.size(), "expected {} results, got {}", expected.size(), actual.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (const std::optional<std::string> found = difference(actual[i].dense(), expected[i].dense()))
      failures.push_back(fmt::format("result {}: {}", i, *found));
  }
}

void OpTest::attempt(const std::string& context, const std::function<void()>& action) {
  poll_interruption();
  const size_t before = failures.size();
  try {
    action();
  } catch (const Error& error) {
    if (error.status() == kInterrupted) throw;
    failures.emplace_back(error.what());
  }
  for (size_t i = before; i < failures.size(); ++i) failures[i].insert(0, context + ": ");
}

void OpTest::for_each_sample(const std::function<void(const Sample&)>& action) {
  for (size_t i = 0; i < op.samples.size(); ++i) attempt(fmt::format("sample {}", i), [&] { action(op.samples[i]); });
}

std::optional<Values> outcome_of(const SampleCall& call, const RunOptions& options) try {
  Values results = call.run(options);
  synchronize_all();
  return results;
} catch (const Error& error) {
  const bool is_users = user_op_behind(*call.op) != nullptr;
  const bool is_refusal = error.status() == Status::InvalidArgument ||
                          (error.status() == Status::Unsupported && (is_users || is_of_dialect(*call.op))) ||
                          (error.status() == kCallbackFailed && is_users);
  if (!is_refusal) throw;
  return std::nullopt;
}

}  // namespace ndg::core::checks
