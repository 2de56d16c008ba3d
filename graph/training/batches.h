#pragma once

#include "ir/value.h"
#include "loops/batch.h"

namespace ndg::core {

// Each set has `width` arrays of one size, which are a formula's inputs. The sets follow one another.
struct ArraySets {
  size_t width = 1;
  std::vector<const NDArray*> arrays{};
};

// Batches run formulas over all of a model's weights in a few launches. The arrays must last from when they are added
// until then. They are pinned meanwhile, so launching cannot fail for want of memory.
class Batches {
 public:
  explicit Batches(Device device) : device_(device) {}

  // Tells whether the device gains from batches, and these are all dense float32 arrays in C order.
  static bool suit(const Values& arrays, Device device);

  // These two return false if the device has no room. The first has the formula's results replace its first inputs.
  bool add_in_place(Program program, const ArraySets& sets) { return add(std::move(program), sets, false); }
  // The formula has one result, which is 0 wherever all is well.
  bool add_check(Program program, const ArraySets& sets) { return add(std::move(program), sets, true); }

  void launch();
  // Waits for the checks that have been launched, and tells whether all is well.
  bool have_passed() const;

 private:
  bool add(Program program, const ArraySets& sets, bool is_check);
  std::byte* pin(const NDArray& array);

  Device device_;
  std::vector<std::pair<Program, LoopBatch>> batches_;
  std::optional<NDArray> flag_;
  std::vector<BufferAccess> pins_;
  std::vector<const NDArray*> written_;
};

}  // namespace ndg::core
