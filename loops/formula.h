// A Formula builds a Program from ordinary notation, such as `select(x > 0, x, alpha * expm1(x))`.
#pragma once

#include <functional>
#include <initializer_list>
#include <type_traits>
#include <unordered_map>

#include "libnd4j/array/scalar.h"
#include "loops/program.h"

namespace ndg::core {

class Formula;

// An Expr is a value of a formula, or a plain number. A number has no dtype of its own, and takes that of what it
// meets.
class Expr {
 public:
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Expr(Number literal) : number_(literal) {}
  // A parameter is a number that varies between calls. Unlike a literal, it is not compiled into JIT kernels.
  static Expr parameter(Scalar number);

  // A number's dtype on its own is int64 or float64.
  DType dtype() const;

 private:
  friend class Formula;
  Expr(Formula* formula, int index) : formula_(formula), index_(index) {}

  Formula* formula_ = nullptr;
  int index_ = 0;
  Scalar number_ = 0;
  bool is_parameter_ = false;
};

using Exprs = SmallVector<Expr, 2>;

class Formula {
 public:
  Formula() = default;
  Formula(const Formula&) = delete;
  Formula& operator=(const Formula&) = delete;

  // Call this where the input is first needed, so that a fold over many inputs holds few at a time.
  Expr input(size_t index, DType dtype);
  // Gives the element's index, as int64, among those that differ only along `axes`, counted in C order.
  Expr position(AxisSet axes = AxisSet().set());
  // Converts `value` to `dtype`. A plain number must fit.
  Expr convert(const Expr& value, DType dtype);
  // Sets the axes of all the formula's reductions.
  void reduce_over(AxisSet axes) { program_.reduced_axes = axes; }

  // Adds another formula's instructions, with source(index, dtype) for its inputs, and gives the value of each.
  std::vector<Expr> copy(const Program& program, const std::function<Expr(size_t, DType)>& source);

  Program finish(const Exprs& outputs);

  // Brings the arguments to one type by the promotion table. At least one must not be a plain number.
  static Expr apply(Primitive primitive, std::initializer_list<Expr> arguments);
  static Expr cast(const Expr& value, DType dtype);
  static Expr select(const Expr& condition, const Expr& if_true, const Expr& if_false);
  static Expr reduce(Primitive reduction, const Expr& value);
  // Each call is independent of the formula's other draws.
  static Expr draw(Primitive primitive, DType dtype, std::initializer_list<Expr> arguments);

 private:
  friend class Expr;

  DType dtype_of(int index) const { return program_.instructions[index].dtype; }
  static Formula& owner_of(std::initializer_list<Expr> values);
  static DType common_type(std::initializer_list<Expr> values);
  Expr emit(const Instruction& instruction);

  Program program_;
  std::unordered_map<size_t, int> inputs_;
  uint64_t streams_ = 0;
};

inline Expr operator-(const Expr& x) { return Formula::apply(Primitive::Negate, {x}); }
inline Expr operator+(const Expr& a, const Expr& b) { return Formula::apply(Primitive::Add, {a, b}); }
inline Expr operator-(const Expr& a, const Expr& b) { return Formula::apply(Primitive::Subtract, {a, b}); }
inline Expr operator*(const Expr& a, const Expr& b) { return Formula::apply(Primitive::Multiply, {a, b}); }
inline Expr operator/(const Expr& a, const Expr& b) { return Formula::apply(Primitive::Divide, {a, b}); }
inline Expr operator%(const Expr& a, const Expr& b) { return Formula::apply(Primitive::Modulo, {a, b}); }
inline Expr operator&(const Expr& a, const Expr& b) { return Formula::apply(Primitive::And, {a, b}); }
inline Expr operator|(const Expr& a, const Expr& b) { return Formula::apply(Primitive::Or, {a, b}); }
inline Expr operator^(const Expr& a, const Expr& b) { return Formula::apply(Primitive::Xor, {a, b}); }
inline Expr operator==(const Expr& a, const Expr& b) { return Formula::apply(Primitive::Equal, {a, b}); }
inline Expr operator!(const Expr& x) { return x == 0; }
inline Expr operator!=(const Expr& a, const Expr& b) { return !(a == b); }
inline Expr operator<(const Expr& a, const Expr& b) { return Formula::apply(Primitive::Less, {a, b}); }
inline Expr operator<=(const Expr& a, const Expr& b) { return Formula::apply(Primitive::LessEqual, {a, b}); }
inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }

inline Expr cast(const Expr& x, DType dtype) { return Formula::cast(x, dtype); }
inline Expr to_floating(const Expr& x) { return cast(x, floating(x.dtype())); }
inline Expr select(const Expr& condition, const Expr& a, const Expr& b) { return Formula::select(condition, a, b); }
inline Expr is_nan(const Expr& x) { return x != x; }
// Gives -1, 0 or 1, in the type of x. NaN gives 0.
inline Expr sign_of(const Expr& x) { return cast(x > 0, x.dtype()) - cast(x < 0, x.dtype()); }
inline Expr abs(const Expr& x) { return Formula::apply(Primitive::Absolute, {x}); }
inline Expr max(const Expr& a, const Expr& b) { return Formula::apply(Primitive::Maximum, {a, b}); }
inline Expr min(const Expr& a, const Expr& b) { return Formula::apply(Primitive::Minimum, {a, b}); }
inline Expr clamp(const Expr& x, const Expr& low, const Expr& high) { return min(max(x, low), high); }
inline Expr pow(const Expr& a, const Expr& b) { return Formula::apply(Primitive::Power, {a, b}); }
inline Expr floor(const Expr& x) { return Formula::apply(Primitive::Floor, {x}); }
inline Expr sqrt(const Expr& x) { return Formula::apply(Primitive::Sqrt, {x}); }
inline Expr exp(const Expr& x) { return Formula::apply(Primitive::Exp, {x}); }
inline Expr expm1(const Expr& x) { return Formula::apply(Primitive::Expm1, {x}); }
inline Expr log(const Expr& x) { return Formula::apply(Primitive::Log, {x}); }
inline Expr log1p(const Expr& x) { return Formula::apply(Primitive::Log1p, {x}); }
inline Expr sin(const Expr& x) { return Formula::apply(Primitive::Sin, {x}); }
inline Expr cos(const Expr& x) { return Formula::apply(Primitive::Cos, {x}); }
inline Expr tanh(const Expr& x) { return Formula::apply(Primitive::Tanh, {x}); }
inline Expr erf(const Expr& x) { return Formula::apply(Primitive::Erf, {x}); }

// These reduce over each row. The results may be used again with the row's elements, as softmax does.
inline Expr row_sum(const Expr& x) { return Formula::reduce(Primitive::Sum, x); }
inline Expr row_product(const Expr& x) { return Formula::reduce(Primitive::Product, x); }
inline Expr row_max(const Expr& x) { return Formula::reduce(Primitive::ReduceMax, x); }
inline Expr row_min(const Expr& x) { return Formula::reduce(Primitive::ReduceMin, x); }

}  // namespace ndg::core
