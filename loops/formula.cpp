#include "loops/formula.h"

#include <optional>

#include "libnd4j/error.h"

namespace ndg::core {

Expr Expr::parameter(Scalar number) {
  Expr result(0);
  result.number_ = number;
  result.is_parameter_ = true;
  return result;
}

DType Expr::dtype() const {
  if (formula_ != nullptr) return formula_->dtype_of(index_);
  return number_.is_floating() ? DType::Float64 : DType::Int64;
}

Expr Formula::emit(const Instruction& instruction) {
  program_.instructions.push_back(instruction);
  return {this, static_cast<int>(program_.instructions.size()) - 1};
}

Expr Formula::input(size_t index, DType dtype) {
  const auto [known, is_new] = inputs_.try_emplace(index, program_.instructions.size());
  if (is_new) emit({.primitive = Primitive::Input, .dtype = dtype, .immediate = index});
  return {this, known->second};
}

Expr Formula::position(AxisSet axes) {
  return emit({.primitive = Primitive::Position, .dtype = DType::Int64, .immediate = axes.to_ullong()});
}

Expr Formula::convert(const Expr& value, DType dtype) {
  require(dtype != DType::Utf8, "dtype: expected a numeric or boolean type, got utf8");
  if (value.formula_ == nullptr) {
    require(value.number_.fits(dtype), "the number {} does not fit {}", value.number_, dtype);
    return emit({.primitive = value.is_parameter_ ? Primitive::Parameter : Primitive::Literal,
                 .dtype = dtype,
                 .immediate = value.number_.bits(dtype)});
  }
  if (value.dtype() == dtype) return value;
  return emit({.primitive = Primitive::Cast, .dtype = dtype, .sources = {value.index_}});
}

Formula& Formula::owner_of(std::initializer_list<Expr> values) {
  for (const Expr& value : values) {
    if (value.formula_ != nullptr) return *value.formula_;
  }
  fail(Status::Internal, "a formula applies a primitive to plain numbers alone");
}

DType Formula::common_type(std::initializer_list<Expr> values) {
  std::optional<DType> common;
  for (const Expr& value : values) {
    if (value.formula_ != nullptr) common = promote(common.value_or(value.dtype()), value.dtype());
  }
  DType dtype = common.value_or(DType::Int32);
  for (const Expr& value : values) {
    if (value.formula_ != nullptr || value.number_.fits(dtype)) continue;
    dtype = value.number_.fits(DType::Int64) ? DType::Int64 : floating(dtype);
  }
  return dtype;
}

Expr Formula::apply(Primitive primitive, std::initializer_list<Expr> arguments) {
  Formula& formula = owner_of(arguments);
  const Domain domain = info(primitive).domain;
  const DType dtype = domain == Domain::Floating ? floating(common_type(arguments)) : common_type(arguments);
  require(domain != Domain::Integer || !is_floating(dtype), "expected integers or booleans, got {}", dtype);

  Instruction instruction{.primitive = primitive, .dtype = domain == Domain::Comparison ? DType::Bool : dtype};
  for (int i = 0; const Expr& argument : arguments)
    instruction.sources.at(i++) = formula.convert(argument, dtype).index_;
  if (domain != Domain::Wrapping || is_floating(dtype)) return formula.emit(instruction);
  instruction.dtype = compute_type(dtype);
  return formula.convert(formula.emit(instruction), dtype);
}

Expr Formula::cast(const Expr& value, DType dtype) { return owner_of({value}).convert(value, dtype); }

Expr Formula::select(const Expr& condition, const Expr& if_true, const Expr& if_false) {
  Formula& formula = owner_of({condition});
  const DType dtype = common_type({if_true, if_false});
  return formula.emit({.primitive = Primitive::Choose,
                       .dtype = dtype,
                       .sources = {formula.convert(condition, DType::Bool).index_,
                                   formula.convert(if_true, dtype).index_, formula.convert(if_false, dtype).index_}});
}

Expr Formula::reduce(Primitive reduction, const Expr& value) {
  Formula& formula = owner_of({value});
  DType accumulator = value.dtype();
  if (reduction == Primitive::Sum || reduction == Primitive::Product) accumulator = compute_type(accumulator);
  // A float32 total stops growing at 2^24 ones.
  if (reduction == Primitive::Sum && accumulator == DType::Float32) accumulator = DType::Float64;
  const Expr total = formula.emit({.primitive = reduction, .dtype = accumulator, .sources = {value.index_}});
  // Half types are rounded only when they are stored, so that a mean survives a sum past their range.
  return formula.convert(total, is_half(value.dtype()) ? DType::Float32 : value.dtype());
}

Expr Formula::draw(Primitive primitive, DType dtype, std::initializer_list<Expr> arguments) {
  Formula& formula = owner_of(arguments);
  require(formula.streams_ < 256, "a formula may draw at most 256 random values for each element");
  Instruction instruction{.primitive = primitive, .dtype = dtype, .immediate = formula.streams_++};
  for (int i = 0; const Expr& argument : arguments) {
    instruction.sources.at(i) = formula.convert(argument, i == 0 ? DType::Int64 : DType::Float64).index_;
    ++i;
  }
  return formula.emit(instruction);
}

std::vector<Expr> Formula::copy(const Program& program, const std::function<Expr(size_t, DType)>& source) {
  std::vector<Expr> values;
  for (Instruction instruction : program.instructions) {
    for (size_t i = 0; i < instruction.arguments().size(); ++i)
      instruction.sources.at(i) = values[instruction.sources.at(i)].index_;
    values.push_back(instruction.primitive == Primitive::Input
                         ? convert(source(instruction.immediate, instruction.dtype), instruction.dtype)
                         : emit(instruction));
  }
  return values;
}

Program Formula::finish(const Exprs& outputs) {
  for (const Expr& output : outputs) program_.outputs.push_back(convert(output, output.dtype()).index_);
  if (!program_.uses(Domain::Reduction)) program_.reduced_axes.reset();
  return std::move(program_);
}

}  // namespace ndg::core
