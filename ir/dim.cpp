#include "ir/dim.h"

#include <algorithm>

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

using enum SizeTrace::Operation;

int64_t compute(SizeTrace::Operation operation, int64_t a, int64_t b) {
  switch (operation) {
    case Add: return checked_add(a, b);
    case Subtract: return checked_add(a, checked_multiply(b, -1));
    case Multiply: return checked_multiply(a, b);
    case Divide: require(b > 0, "a size cannot be divided by {}", b); return a / b - (a % b < 0 ? 1 : 0);
    case Max: return std::max(a, b);
    case Min: return std::min(a, b);
    case Equal: return a == b ? 1 : 0;
    default: return a < b ? 1 : 0;
  }
}

}  // namespace

int64_t Dim::value() const {
  SizeTrace::apply(Equal, *this, number_);
  return number_;
}

Dim operator+(const Dim& a, const Dim& b) { return SizeTrace::apply(Add, a, b); }
Dim operator-(const Dim& a, const Dim& b) { return SizeTrace::apply(Subtract, a, b); }
Dim operator*(const Dim& a, const Dim& b) { return SizeTrace::apply(Multiply, a, b); }
Dim operator/(const Dim& a, const Dim& b) { return SizeTrace::apply(Divide, a, b); }
Dim max(const Dim& a, const Dim& b) { return SizeTrace::apply(Max, a, b); }
Dim min(const Dim& a, const Dim& b) { return SizeTrace::apply(Min, a, b); }
bool operator==(const Dim& a, const Dim& b) { return SizeTrace::apply(Equal, a, b).number_ != 0; }
bool operator<(const Dim& a, const Dim& b) { return SizeTrace::apply(Less, a, b).number_ != 0; }

int SizeTrace::intern(const Expression& expression) {
  const auto [known, is_new] =
      known_.try_emplace({expression.operation, expression.a, expression.b}, expressions_.size());
  if (is_new) expressions_.push_back(expression);
  return known->second;
}

int SizeTrace::expression_of(const Dim& dim) {
  return dim.trace_ != nullptr ? dim.expression_ : intern({Number, dim.number_, 0, dim.number_});
}

Dim SizeTrace::new_symbol(int64_t current) {
  Dim symbol(current);
  symbol.trace_ = this;
  symbol.expression_ = intern({Symbol, symbols_++, 0, current});
  return symbol;
}

Dim SizeTrace::apply(Operation operation, const Dim& a, const Dim& b) {
  Dim result(compute(operation, a.number_, b.number_));
  result.trace_ = a.trace_ != nullptr ? a.trace_ : b.trace_;
  if (SizeTrace* trace = result.trace_) {
    result.expression_ = trace->intern({operation, trace->expression_of(a), trace->expression_of(b), result.number_});
  }
  return result;
}

// Every comparison is a guard. They are met in the order of tracing, so arithmetic is never reached past a failed one.
std::optional<std::vector<int64_t>> SizeTrace::bind(std::span<const int64_t> symbols) const {
  std::vector<int64_t> values;
  values.reserve(expressions_.size());
  for (const auto& [operation, a, b, traced] : expressions_) {
    if (operation == Symbol || operation == Number) {
      values.push_back(operation == Symbol ? symbols[a] : a);
      continue;
    }
    values.push_back(compute(operation, values[a], values[b]));
    if ((operation == Equal || operation == Less) && values.back() != traced) return std::nullopt;
  }
  return values;
}

}  // namespace ndg::core
