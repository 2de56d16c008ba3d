#include "graph/training/batches.h"

#include <algorithm>

#include "graph/backends/backend.h"
#include "graph/training/arrays.h"

namespace ndg::core {

bool Batches::suit(const Values& arrays, Device device) {
  return backend_for(device).capabilities({device}).is_launch_bound &&
         std::ranges::all_of(arrays, [](const Value& each) {
           return each.is_dense() && each.dtype() == DType::Float32 &&
                  is_c_contiguous(each.dense().shape(), each.dense().strides());
         });
}

// A step pins a thousand arrays while the GPU waits, so this spares them the layouts of an ArrayAccess.
std::byte* Batches::pin(const NDArray& array) {
  return pins_.emplace_back(array.buffer(), device_, Access::Read).data() + array.offset() * size_of(array.dtype());
}

bool Batches::add(Program program, const ArraySets& sets, bool is_check) try {
  if (is_check && !flag_) flag_ = number_on(device_, 0, DType::Float32);
  std::byte* const flag = is_check ? pin(*flag_) : nullptr;
  const size_t results = program.outputs.size();
  LoopBatch batch{.device = device_, .raises_flag = is_check};
  for (auto set = sets.arrays.begin(); set != sets.arrays.end(); set += static_cast<ptrdiff_t>(sets.width)) {
    const size_t first = batch.addresses.size();
    batch.counts.push_back((*set)->count());
    for (const NDArray* array : std::span(set, sets.width)) batch.addresses.push_back(pin(*array));
    if (!is_check) std::copy_n(set, results, std::back_inserter(written_));
    for (size_t i = 0; i < results; ++i) batch.addresses.push_back(is_check ? flag : batch.addresses[first + i]);
  }
  batches_.emplace_back(std::move(program), std::move(batch));
  return true;
} catch (const Error& error) {
  if (error.status() != Status::OutOfMemory) throw;
  return false;
}

void Batches::launch() {
  // This makes any other copy of an array stale, also one that a reader has taken since the array was added.
  for (const NDArray* array : written_) BufferAccess(array->buffer(), device_, Access::Write);
  for (const auto& [program, batch] : batches_) run_batch(program, batch);
  batches_.clear();
  pins_.clear();
  written_.clear();
}

bool Batches::have_passed() const { return !flag_ || scalars_of(*flag_).front().to_double() == 0; }

}  // namespace ndg::core
