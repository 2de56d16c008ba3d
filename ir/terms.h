#pragma once

#include <functional>
#include <optional>

#include "ir/call.h"
#include "loops/formula.h"
#include "loops/random_state.h"

namespace ndg::core {

// Holds an expression op, traced for one call.
struct Loop {
  Program program;
  Dims shape;
  Types outputs;
  std::optional<Draw> own_draw;
};

// An expression op writes its formula with Terms, where x[i] is an element of input i. The formula is evaluated at
// every index of one shape, which starts as that to which all the inputs broadcast.
class Terms {
 public:
  using Source = std::function<Expr(size_t input)>;
  Terms(Formula& formula, const Call& call, Source source);

  Expr operator[](size_t input) const { return source_(input); }
  size_t size() const { return inputs_; }

  const Dims& shape() const { return shape_; }
  int64_t rank() const { return std::ssize(shape_); }
  void stretch_to(const Dims& shape);
  // Makes rows of these axes. A row's value has size 1 along them, or lacks them.
  void reduce_over(AxisSet axes, bool keep_dims = true);
  Dim row_length() const;

  Expr position(AxisSet axes = AxisSet().set()) const { return formula_.position(axes); }
  Expr position_in_row() const { return position(reduced_); }
  Expr typed(const Expr& value, DType dtype) const { return formula_.convert(value, dtype); }
  // A formula is written afresh for each run, so a size in it needs no guard.
  Expr number(const Dim& size) const {
    return size.is_fixed() || !write_size_ ? Expr::parameter(size.current()) : write_size_(size);
  }
  // A caller that keeps the formula for other shapes says with this how a size is computed.
  void write_sizes_with(std::function<Expr(const Dim&)> write) { write_size_ = std::move(write); }

  // Returns the outputs of a finished formula of the same inputs.
  Exprs evaluate(const Program& program);

  // An op with a seed of its own calls this, and so leaves the process's generator alone.
  void use_draw(const Draw& draw) { own_draw_ = draw; }

  Loop finish(const Exprs& outputs) const;

 private:
  Formula& formula_;
  Source source_;
  std::function<Expr(const Dim&)> write_size_;
  size_t inputs_;
  Dims shape_;
  AxisSet reduced_;
  bool keep_dims_ = true;
  std::optional<Draw> own_draw_;
};

Loop trace_expression(const Call& call);

}  // namespace ndg::core
