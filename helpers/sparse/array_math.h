// ArrayMath has whole-array operations that run on either device. Sparse structure is rearranged with these, and so is
// written once for both.
#pragma once

#include "helpers/problems.h"
#include "libnd4j/array/ndarray.h"
#include "loops/loops.h"

namespace ndg::core::helpers::sparse {

// Each result is a new array in C order, unless a comment says otherwise.
class ArrayMath {
 public:
  explicit ArrayMath(Device device) : device_(device) {}

  Device device() const { return device_; }

  // The inputs broadcast to the loop's shape. Each result has that shape, with 1 on the reduced axes for a row's value.
  std::vector<NDArray> run(const Program& program, const Shape& shape, const std::vector<NDArray>& inputs) const;
  // write(x, position) gives an element from the inputs' elements and its position in C order.
  template <typename Write>
  NDArray map(DType dtype, const Shape& shape, const std::vector<NDArray>& inputs, const Write& write) const {
    Formula formula;
    Exprs elements;
    for (const NDArray& input : inputs) elements.push_back(formula.input(elements.size(), input.dtype()));
    return run(formula.finish({formula.convert(write(elements, formula.position()), dtype)}), shape, inputs).front();
  }
  // Does the same for a vector of int64.
  template <typename Write>
  NDArray integers(int64_t count, const std::vector<NDArray>& inputs, const Write& write) const {
    return map(DType::Int64, {count}, inputs, write);
  }

  NDArray copy(const NDArray& x, DType dtype) const;
  // Returns x itself if it is C-contiguous and of this dtype, and otherwise a copy that is.
  NDArray packed(const NDArray& x, DType dtype) const;
  NDArray flat(const NDArray& x) const;
  NDArray full(DType dtype, const Shape& shape, Scalar value) const;
  // Returns first, first + step, and so on, as int64.
  NDArray sequence(int64_t count, int64_t first = 0, int64_t step = 1) const;
  // Concatenates along the first axis.
  NDArray join(const std::vector<NDArray>& parts, DType dtype) const;

  NDArray take(const NDArray& x, const NDArray& indices, int64_t axis = 0) const;
  // Scatters the updates into `target`, which must be C-contiguous.
  void put(const NDArray& target, const NDArray& indices, const NDArray& updates, Combine combine,
           int64_t axis = 0) const;

  // The rest take vectors, and give int64. This one is a stable argsort.
  NDArray stable_order(const NDArray& keys) const;
  // Returns the prefix sums, which start with 0 and end with the total.
  NDArray totals(const NDArray& counts) const;
  NDArray count_up_to(const NDArray& sorted, const NDArray& values) const;
  NDArray true_indices(const NDArray& mask) const;
  // Waits for the device, and returns one element.
  int64_t read(const NDArray& integers, int64_t index) const;

 private:
  Device device_;
};

// Views `count` slices along the first axis.
NDArray part_of(const NDArray& x, int64_t start, int64_t count);
// Views a C-contiguous array under another shape.
NDArray shaped(const NDArray& x, const Shape& shape);

}  // namespace ndg::core::helpers::sparse
