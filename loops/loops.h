// These functions run formulas over views of any strides, on either device.
#pragma once

#include <optional>
#include <span>

#include "libnd4j/array/view.h"
#include "loops/formula.h"
#include "loops/random_state.h"

namespace ndg::core {

// The inputs broadcast to `shape`. An output has that shape, with 1 on the reduced axes if it is a row's value, and
// overlaps no other operand.
struct Launch {
  Device device;
  Shape shape;
  std::span<const View> inputs;
  std::span<const View> outputs;
  Draw draw{};
  // On the CPU, this lets an output be the very elements of an input. No other output may be just that input.
  bool is_in_place = false;
};

void run_program(const Program& program, const Launch& launch);

// Sets `output` to write(formula, x), where x holds the inputs' elements.
template <typename Write>
void evaluate(Device device, const View& output, std::initializer_list<View> inputs, const Write& write) {
  Formula formula;
  Exprs elements;
  for (const View& input : inputs) elements.push_back(formula.input(elements.size(), input.dtype));
  const Program program = formula.finish({formula.convert(write(formula, elements), output.dtype)});
  run_program(program, {.device = device, .shape = output.shape, .inputs = inputs, .outputs = {&output, 1}});
}

// Broadcasts and casts as needed. Text can be copied too.
void copy(Device device, const View& from, const View& to);
void fill(Device device, const View& to, Scalar value);

// A DenseInput is an input as a kernel needs it: dense, in this order and of this type. The source is copied only if it
// is not so already.
class DenseInput : public View {
 public:
  DenseInput(Device device, const View& source, DType wanted_type, const Axes& order);
  DenseInput(Device device, const View& source, DType wanted_type)
      : DenseInput(device, source, wanted_type, all_axes(source.rank())) {}

 private:
  std::optional<Scratch> copy_;
};

bool has_dense_order(const View& view, const Axes& order);

// Calls write(result) with a dense view in this order and of this type, whose contents end up in `output`.
template <typename Write>
void write_dense(Device device, const View& output, DType dtype, const Axes& order, const Write& write) {
  if (output.dtype == dtype && has_dense_order(output, order)) {
    return write(View{output.data, dtype, output.shape, dense_strides(output.shape, order)});
  }
  const Scratch result(device, dtype, output.shape, order);
  write(result);
  copy(device, result, output);
}

}  // namespace ndg::core
