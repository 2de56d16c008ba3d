#include "graph/training/batches.h"

#include <algorithm>

#include "graph/backends/backend.h"
#include "graph/training/arrays.h"
#include "ops/registry.h"

namespace ndg::core {

bool Batches::suit(const Values& arrays, Device device) {
  return backend_for(device).capabilities({device}).is_launch_bound &&
         std::ranges::all_of(arrays, [](const Value& each) {
           return each.is_dense() && each.dtype() == DType::Float32 &&
                  is_c_contiguous(each.dense().shape(), each.dense().strides());
         });
}

bool Batches::add_in_place(Program program, const std::vector<Values>& sets) {
  return add(std::move(program), sets, false);
}

bool Batches::add_check(Program program, const std::vector<Values>& sets) {
  return add(std::move(program), sets, true);
}

bool Batches::add(Program program, const std::vector<Values>& sets, bool is_check) try {
  if (is_check && !flag_) {
    flag_ =
        generated(declaration_of(ops::fill), {{"shape", Shape()}, {"value", 0}, {"dtype", DType::Float32}}, device_);
    flag_address_ = pins_.emplace_back(ArrayAccess::read(*flag_, device_)).data;
  }
  LoopBatch batch{.device = device_, .raises_flag = is_check};
  if (!sets.empty()) pins_.reserve(pins_.size() + sets.size() * sets.front().size());
  for (const Values& set : sets) {
    const size_t first = batch.addresses.size();
    batch.counts.push_back(set.front().dense().count());
    for (const Value& array : set)
      batch.addresses.push_back(pins_.emplace_back(ArrayAccess::read(array.dense(), device_)).data);
    for (size_t i = 0; i < program.outputs.size(); ++i) {
      batch.addresses.push_back(is_check ? flag_address_ : batch.addresses[first + i]);
      // The read has brought the contents, and this makes any other copy of them stale.
      if (!is_check) ArrayAccess::write(set[i].dense(), device_);
    }
  }
  batches_.emplace_back(std::move(program), std::move(batch));
  return true;
} catch (const Error& error) {
  if (error.status() != Status::OutOfMemory) throw;
  return false;
}

bool Batches::run() {
  for (const auto& [program, batch] : batches_) run_batch(program, batch);
  pins_.clear();
  return !flag_ || scalars_of(*flag_).front().to_double() == 0;
}

}  // namespace ndg::core
