// Formulas are made of these scalar primitives. A line here and a function in one of the scalar_*.h files give a
// primitive its CPU and CUDA forms.
#pragma once

#include <cstdint>
#include <string_view>

// Each row is X(enumerator, function, arity, domain).
#define NDG_ARITHMETIC_PRIMITIVES(X)              \
  X(Negate, negate, 1, Wrapping)                  \
  X(Absolute, absolute, 1, Wrapping)              \
  X(Add, add, 2, Wrapping)                        \
  X(Subtract, subtract, 2, Wrapping)              \
  X(Multiply, multiply, 2, Wrapping)              \
  X(Divide, divide, 2, Wrapping)                  \
  X(Power, power, 2, Wrapping)                    \
  X(Modulo, modulo, 2, Number)                    \
  X(Maximum, maximum, 2, Number)                  \
  X(Minimum, minimum, 2, Number)                  \
  X(And, bit_and, 2, Integer)                     \
  X(Or, bit_or, 2, Integer)                       \
  X(Xor, bit_xor, 2, Integer)                     \
  X(ShiftLeft, shift_left, 2, Integer)            \
  X(ShiftRight, shift_right, 2, Integer)          \
  X(Equal, equal, 2, Comparison)                  \
  X(Less, less, 2, Comparison)                    \
  X(LessEqual, less_equal, 2, Comparison)         \
  X(Floor, floor, 1, Floating)                    \
  X(Ceil, ceil, 1, Floating)                      \
  X(Rint, rint, 1, Floating)                      \
  X(Trunc, trunc, 1, Floating)                    \
  X(Sqrt, sqrt, 1, Floating)                      \
  X(Exp, exp, 1, Floating)                        \
  X(Expm1, expm1, 1, Floating)                    \
  X(Log, log, 1, Floating)                        \
  X(Log1p, log1p, 1, Floating)                    \
  X(Sin, sin, 1, Floating)                        \
  X(Cos, cos, 1, Floating)                        \
  X(Tan, tan, 1, Floating)                        \
  X(Asin, asin, 1, Floating)                      \
  X(Acos, acos, 1, Floating)                      \
  X(Atan, atan, 1, Floating)                      \
  X(Atan2, atan2, 2, Floating)                    \
  X(Sinh, sinh, 1, Floating)                      \
  X(Cosh, cosh, 1, Floating)                      \
  X(Tanh, tanh, 1, Floating)                      \
  X(Asinh, asinh, 1, Floating)                    \
  X(Acosh, acosh, 1, Floating)                    \
  X(Atanh, atanh, 1, Floating)                    \
  X(Erf, erf, 1, Floating)                        \
  X(Erfc, erfc, 1, Floating)                      \
  X(LogGamma, log_gamma, 1, Floating)             \
  X(Digamma, digamma, 1, Floating)                \
  X(Zeta, zeta, 2, Floating)                      \
  X(IncompleteBeta, incomplete_beta, 3, Floating) \
  X(LowerGamma, lower_gamma, 2, Floating)         \
  X(UpperGamma, upper_gamma, 2, Floating)

// The first argument is a position, and any others are float64.
#define NDG_RANDOM_PRIMITIVES(X)                               \
  X(Uniform, uniform, 1, Random)                               \
  X(Normal, normal, 1, Random)                                 \
  X(Nd4jUniform, nd4j_uniform, 1, Random)                      \
  X(GammaSample, gamma_sample, 2, Random)                      \
  X(PoissonSample, poisson_sample, 2, Random)                  \
  X(BinomialSample, binomial_sample, 3, Random)                \
  X(TruncatedNormalSample, truncated_normal_sample, 1, Random) \
  X(Shuffled, shuffled, 2, Random)

// The function of a reduction is the one that combines two values.
#define NDG_PRIMITIVES(X)             \
  X(Input, input, 0, Leaf)            \
  X(Position, position, 0, Leaf)      \
  X(Literal, literal, 0, Leaf)        \
  X(Parameter, parameter, 0, Leaf)    \
  X(Cast, narrow, 1, Conversion)      \
  X(Choose, choose, 3, Number)        \
  X(Sum, add, 1, Reduction)           \
  X(Product, multiply, 1, Reduction)  \
  X(ReduceMax, maximum, 1, Reduction) \
  X(ReduceMin, minimum, 1, Reduction) \
  NDG_ARITHMETIC_PRIMITIVES(X)        \
  NDG_RANDOM_PRIMITIVES(X)

namespace ndg::core {

enum class Domain : uint8_t {
  Leaf,
  Conversion,
  Number,      // The arguments have any type, and the result always fits it.
  Wrapping,    // The arguments have any type, and an integer result wraps.
  Integer,     // The arguments are integers or booleans.
  Floating,    // Other types are converted first.
  Comparison,  // The result is boolean.
  Random,
  Reduction,
};

#define NDG_ENUMERATOR(name, function, arity, domain) name,
enum class Primitive : uint8_t { NDG_PRIMITIVES(NDG_ENUMERATOR) };
#undef NDG_ENUMERATOR

struct PrimitiveInfo {
  std::string_view function;
  int arity;
  Domain domain;
};

constexpr PrimitiveInfo info(Primitive primitive) {
#define NDG_INFO(name, function, arity, domain) \
  case Primitive::name: return {#function, arity, Domain::domain};
  switch (primitive) { NDG_PRIMITIVES(NDG_INFO) }
#undef NDG_INFO
  return {};
}

}  // namespace ndg::core
