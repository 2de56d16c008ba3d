#pragma once

#include "ir/value.h"
#include "loops/batch.h"

namespace ndg::core {

// Batches run formulas over all of a model's weights in a few launches. The arrays of each set are a formula's inputs.
// They stay pinned from when they are added, so running cannot then fail for want of memory.
class Batches {
 public:
  explicit Batches(Device device) : device_(device) {}

  // Tells whether the device gains from batches, and these are all dense float32 arrays in C order.
  static bool suit(const Values& arrays, Device device);

  // These two return false if the device has no room. The first has the formula's results replace its first inputs.
  bool add_in_place(Program program, const std::vector<Values>& sets);
  // The formula has one result, which is 0 wherever all is well.
  bool add_check(Program program, const std::vector<Values>& sets);

  // Returns whether all is well. It waits for the device only if there are checks.
  bool run();

 private:
  bool add(Program program, const std::vector<Values>& sets, bool is_check);

  Device device_;
  std::vector<std::pair<Program, LoopBatch>> batches_;
  std::optional<NDArray> flag_;
  std::byte* flag_address_ = nullptr;
  std::vector<ArrayAccess> pins_;
};

}  // namespace ndg::core
