// Sizes that can stand for many shapes at once, so that what is traced for one shape serves others.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "libnd4j/array/shape.h"

namespace ndg::core {

class SizeTrace;

// Holds the values of all a trace's expressions, for one set of input sizes.
using SizeBinding = std::span<const int64_t>;

// A Dim is a number, or an expression in the inputs' sizes. Comparing one, or asking for its number, records a guard.
class Dim {
 public:
  Dim(int64_t number = 0) : number_(number) {}

  int64_t value() const;
  // Returns the number for the shape being traced. It records no guard, so nothing that is kept may depend on it.
  int64_t current() const { return number_; }
  Dim bound(SizeBinding binding) const { return trace_ != nullptr ? binding[expression_] : number_; }
  // These two hold for every shape, so they record no guard either.
  bool is_fixed() const { return trace_ == nullptr; }
  bool is(const Dim& other) const { return identity() == other.identity(); }
  std::pair<bool, int64_t> identity() const { return {is_fixed(), is_fixed() ? number_ : expression_}; }

  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator-(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim operator/(const Dim& a, const Dim& b);  // The quotient is rounded down.
  friend Dim max(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  friend bool operator==(const Dim& a, const Dim& b);
  friend bool operator<(const Dim& a, const Dim& b);
  friend bool operator>(const Dim& a, const Dim& b) { return b < a; }
  friend bool operator<=(const Dim& a, const Dim& b) { return !(b < a); }
  friend bool operator>=(const Dim& a, const Dim& b) { return !(a < b); }

 private:
  friend class SizeTrace;

  int64_t number_;
  SizeTrace* trace_ = nullptr;
  int expression_ = 0;
};

using Dims = SmallVector<Dim, 4>;

inline Dim divide_up(const Dim& a, const Dim& b) { return (a + (b - 1)) / b; }

// While this exists, its thread prints each size that is not fixed as "?". It is for a trace with made-up numbers.
class UnknownSizes {
 public:
  UnknownSizes();
  UnknownSizes(const UnknownSizes&) = delete;
  UnknownSizes& operator=(const UnknownSizes&) = delete;
  ~UnknownSizes();

  static bool are_hidden();
};

// Records the arithmetic on some symbols, and the guards. It must outlive its Dims.
class SizeTrace {
 public:
  enum class Operation : uint8_t { Symbol, Number, Add, Subtract, Multiply, Divide, Max, Min, Equal, Less };

  SizeTrace() = default;
  SizeTrace(const SizeTrace&) = delete;
  SizeTrace& operator=(const SizeTrace&) = delete;

  Dim new_symbol(int64_t current);
  // Returns the binding for other values of the symbols, in the order of their making, or nothing if they fail a guard.
  std::optional<std::vector<int64_t>> bind(std::span<const int64_t> symbols) const;

  // Says whether the number of any size that is not fixed has been asked for.
  bool has_given_numbers() const { return has_given_numbers_; }

  static Dim apply(Operation operation, const Dim& a, const Dim& b);

  // Says how a size that is not fixed is computed. For a symbol, `a` is its index.
  struct Definition {
    Operation operation;
    Dim a;
    Dim b;
  };
  static Definition definition_of(const Dim& dim);

 private:
  friend class Dim;

  struct Expression {
    Operation operation;
    int64_t a;  // This is an earlier expression, a symbol's index, or a number.
    int64_t b;
    int64_t traced;
  };

  // Products are kept in one form, so that a reshape's -1 comes out as a number where it always is one.
  struct Monomial {
    int64_t coefficient = 1;
    SmallVector<int> factors{};  // These are sorted.
  };

  int intern(const Expression& expression);
  int expression_of(const Dim& dim);
  Dim dim_of(int expression);
  Dim record(Operation operation, const Dim& a, const Dim& b);
  Monomial monomial_of(const Dim& dim) const;
  Dim dim_of(const Monomial& product);
  std::optional<Dim> simplified(Operation operation, const Dim& a, const Dim& b);

  std::vector<Expression> expressions_;
  std::map<std::tuple<Operation, int64_t, int64_t>, int> known_;
  int64_t symbols_ = 0;
  bool has_given_numbers_ = false;
};

}  // namespace ndg::core

template <>
struct fmt::formatter<ndg::core::Dim> : formatter<int64_t> {
  format_context::iterator format(const ndg::core::Dim& dim, format_context& context) const;
};
