#include "ir/dim.h"

#include <algorithm>

#include "libnd4j/error.h"

namespace ndg::core {
namespace {

using enum SizeTrace::Operation;

thread_local int hiding_scopes = 0;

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
  if (trace_ == nullptr) return number_;
  trace_->has_given_numbers_ = true;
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

Dim SizeTrace::dim_of(int expression) {
  Dim dim(expressions_[expression].traced);
  dim.trace_ = this;
  dim.expression_ = expression;
  return dim;
}

Dim SizeTrace::new_symbol(int64_t current) { return dim_of(intern({Symbol, symbols_++, 0, current})); }

Dim SizeTrace::record(Operation operation, const Dim& a, const Dim& b) {
  return dim_of(intern({operation, expression_of(a), expression_of(b), compute(operation, a.number_, b.number_)}));
}

SizeTrace::Monomial SizeTrace::monomial_of(const Dim& dim) const {
  if (dim.is_fixed()) return {dim.number_};
  Monomial product;
  for (int64_t rest = dim.expression_; rest >= 0;) {
    const Expression& whole = expressions_[rest];
    const int64_t last = whole.operation == Multiply ? whole.b : rest;
    if (expressions_[last].operation == Number) {
      product.coefficient = expressions_[last].a;
    } else {
      product.factors.insert(product.factors.begin(), static_cast<int>(last));
    }
    rest = whole.operation == Multiply ? whole.a : -1;
  }
  return product;
}

Dim SizeTrace::dim_of(const Monomial& product) {
  if (product.factors.empty() || product.coefficient == 0) return product.coefficient;
  Dim result = dim_of(product.factors.front());
  for (size_t i = 1; i < product.factors.size(); ++i) result = record(Multiply, result, dim_of(product.factors[i]));
  return product.coefficient == 1 ? result : record(Multiply, result, product.coefficient);
}

std::optional<Dim> SizeTrace::simplified(Operation operation, const Dim& a, const Dim& b) {
  if (operation == Multiply || operation == Divide) {
    const Monomial left = monomial_of(a);
    const Monomial right = monomial_of(b);
    Monomial result;
    if (operation == Multiply) {
      result.coefficient = checked_multiply(left.coefficient, right.coefficient);
      std::ranges::merge(left.factors, right.factors, std::back_inserter(result.factors));
      return dim_of(result);
    }
    if (!(b > 0) || right.coefficient <= 0 || left.coefficient % right.coefficient != 0 ||
        !std::ranges::includes(left.factors, right.factors)) {
      return std::nullopt;
    }
    result.coefficient = left.coefficient / right.coefficient;
    std::ranges::set_difference(left.factors, right.factors, std::back_inserter(result.factors));
    return dim_of(result);
  }
  if (a.is(b) && operation != Add) return operation == Max || operation == Min ? a : compute(operation, 0, 0);
  if (b.is(0) && (operation == Add || operation == Subtract)) return a;
  if (a.is(0) && operation == Add) return b;
  return std::nullopt;
}

Dim SizeTrace::apply(Operation operation, const Dim& a, const Dim& b) {
  SizeTrace* trace = a.trace_ != nullptr ? a.trace_ : b.trace_;
  if (trace == nullptr) return compute(operation, a.number_, b.number_);
  const std::optional<Dim> simple = trace->simplified(operation, a, b);
  return simple ? *simple : trace->record(operation, a, b);
}

SizeTrace::Definition SizeTrace::definition_of(const Dim& dim) {
  SizeTrace& trace = *dim.trace_;
  const auto operand = [&](int64_t index) {
    const Expression& expression = trace.expressions_[index];
    return expression.operation == Number ? Dim(expression.a) : trace.dim_of(static_cast<int>(index));
  };
  const Expression& whole = trace.expressions_[dim.expression_];
  if (whole.operation == Symbol) return {Symbol, whole.a, 0};
  return {whole.operation, operand(whole.a), operand(whole.b)};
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

UnknownSizes::UnknownSizes() { ++hiding_scopes; }
UnknownSizes::~UnknownSizes() { --hiding_scopes; }
bool UnknownSizes::are_hidden() { return hiding_scopes > 0; }

}  // namespace ndg::core

fmt::format_context::iterator fmt::formatter<ndg::core::Dim>::format(const ndg::core::Dim& dim,
                                                                     format_context& context) const {
  if (!dim.is_fixed() && ndg::core::UnknownSizes::are_hidden()) return fmt::format_to(context.out(), "?");
  return formatter<int64_t>::format(dim.current(), context);
}
