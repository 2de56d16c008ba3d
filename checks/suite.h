// The registry suite checks what must hold for every op, whether built in, a dialect's or a user's. Each op is compared
// with its own unfused run on the CPU in C order, and its gradients with finite differences.
#pragma once

#include "checks/samples.h"

namespace ndg::core::checks {

// This holds an op on a device, and what has been found so far.
class OpTest {
 public:
  OpTest(const OpDecl& checked, Device device);

  const OpDecl& op;
  const RunOptions options;
  // A user's op need not take every dtype that its inputs allow, nor give any one error.
  const bool is_users;
  std::vector<std::string> failures;
  std::optional<std::string> skipped;  // If the check does not apply, this says why.

  void expect(bool condition, std::string_view problem);
  void expect_agreement(const Values& actual, const Values& expected);
  // An error is a failure. Each failure is prefixed with `context`.
  void attempt(const std::string& context, const std::function<void()>& action);
  void for_each_sample(const std::function<void(const Sample&)>& action);
};

inline constexpr RunOptions kReference = {.device = Device::cpu(), .optimize = false};

// Returns nothing if the op refuses the call.
std::optional<Values> outcome_of(const SampleCall& call, const RunOptions& options);

struct Check {
  std::string_view name;
  void (*run)(OpTest&);
};
std::span<const Check> all_checks();

void check_gradients(OpTest& test);

}  // namespace ndg::core::checks
