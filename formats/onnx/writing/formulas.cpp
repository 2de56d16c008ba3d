// Writes a formula. Each value keeps only the axes that it varies along, and ONNX's broadcasting brings them together.
#include <cstring>
#include <map>
#include <numbers>

#include "formats/onnx/writing/core_call.h"

namespace ndg::core::onnx {
namespace {

// A Term is a value of the formula. Narrow types are held in their compute type, as they are in our loops.
struct Term {
  Name name;
  DType held;
  int64_t rank = 0;
  AxisSet varies{};       // These count the loop's axes.
  bool is_of_row = true;  // It has one value for each row.
  std::optional<Scalar> number{};
};

// This has ONNX's arithmetic on one dtype, in which the primitives that ONNX lacks are written.
class Arithmetic {
 public:
  Arithmetic(Net& net, DType dtype) : net_(net), dtype_(dtype) {}

  Name apply(Primitive primitive, const Names& x, bool may_divide_by_zero) {
    using enum Primitive;
    static const std::map<Primitive, const char*> onnx_names = {{Negate, "Neg"},     {Absolute, "Abs"},
                                                                {Add, "Add"},        {Subtract, "Sub"},
                                                                {Multiply, "Mul"},   {Power, "Pow"},
                                                                {Maximum, "Max"},    {Minimum, "Min"},
                                                                {And, "BitwiseAnd"}, {Or, "BitwiseOr"},
                                                                {Xor, "BitwiseXor"}, {Equal, "Equal"},
                                                                {Less, "Less"},      {LessEqual, "LessOrEqual"},
                                                                {Floor, "Floor"},    {Ceil, "Ceil"},
                                                                {Rint, "Round"},     {Sqrt, "Sqrt"},
                                                                {Exp, "Exp"},        {Log, "Log"},
                                                                {Sin, "Sin"},        {Cos, "Cos"},
                                                                {Tan, "Tan"},        {Asin, "Asin"},
                                                                {Acos, "Acos"},      {Atan, "Atan"},
                                                                {Sinh, "Sinh"},      {Cosh, "Cosh"},
                                                                {Tanh, "Tanh"},      {Asinh, "Asinh"},
                                                                {Acosh, "Acosh"},    {Atanh, "Atanh"},
                                                                {Erf, "Erf"}};
    if (primitive == Negate && is_unsigned_integer(dtype_)) return op("Sub", number(0), x[0]);
    if (primitive == Choose) return where(x[0], x[1], x[2]);
    if (primitive == Power && !is_floating(dtype_)) return integer_power(x[0], x[1]);
    if (const auto same = onnx_names.find(primitive); same != onnx_names.end()) return net_.add(same->second, x);
    switch (primitive) {
      case Divide:
      case Modulo: return divide(x[0], x[1], primitive == Modulo, may_divide_by_zero);
      case ShiftLeft:
      case ShiftRight: return shift(x[0], x[1], primitive == ShiftLeft);
      case Trunc: return where(op("Less", x[0], number(0)), op("Ceil", x[0]), op("Floor", x[0]));
      case Expm1: return op("Mul", op("Tanh", op("Mul", x[0], number(0.5))), op("Add", op("Exp", x[0]), number(1)));
      case Log1p: return log1p(x[0]);
      case Atan2: return atan2(x[0], x[1]);
      case Erfc: return op("Sub", number(1), op("Erf", x[0]));
      default: fail(Status::Unsupported, "ONNX has no function {}", info(primitive).function);
    }
  }

  // ONNX leaves the result open for NaN, and for a number that the integer type does not hold.
  Name saturated(const Name& x, DType to) {
    const Scalar lowest = Scalar::lowest(to);
    const Scalar highest = Scalar::highest(to);
    const DType wide = compute_type(to);
    Name result = net_.cast(x, wide);
    Arithmetic whole(net_, wide);
    result = whole.where(op("LessOrEqual", x, number(lowest.to_double())), net_.scalar(lowest, wide), result);
    result = whole.where(op("GreaterOrEqual", x, number(highest.to_double() + 1)), net_.scalar(highest, wide), result);
    return whole.where(op("IsNaN", x), net_.scalar(0, wide), result);
  }

 private:
  Name number(Scalar value) { return net_.scalar(value, dtype_); }

  // C++ leaves the order of a call's arguments open, but a build keeps to one, so equal formulas get equal names.
  template <typename... Inputs>
  Name op(const char* name, const Inputs&... inputs) {
    return net_.add(name, {inputs...});
  }

  // Runtimes have no Where for uint64.
  Name where(const Name& condition, const Name& a, const Name& b) {
    if (dtype_ != DType::UInt64) return op("Where", condition, a, b);
    return net_.cast(op("Where", condition, net_.cast(a, DType::Int64), net_.cast(b, DType::Int64)), dtype_);
  }

  // Runtimes raise integers through float64, so this squares and multiplies, once for each bit of the exponent.
  Name integer_power(const Name& base, const Name& exponent) {
    Name result = number(1);
    Name square = base;
    for (int bit = 0; bit < info_of(dtype_).bits - 1; ++bit) {
      const Name is_clear = op("Equal", op("BitwiseAnd", exponent, number(int64_t{1} << bit)), number(0));
      result = where(is_clear, result, op("Mul", result, square));
      square = op("Mul", square, square);
    }
    const Name is_fraction =
        op("And", op("Less", exponent, number(0)), op("Not", op("Equal", op("Abs", base), number(1))));
    return where(is_fraction, number(0), result);
  }

  // A runtime fails, or even ends, at an integer division by zero. Ours gives 0.
  Name divide(const Name& a, Name b, bool wants_remainder, bool may_be_by_zero) {
    if (is_floating(dtype_)) return wants_remainder ? net_.add("Mod", {a, b}, {{"fmod", 1}}) : op("Div", a, b);
    const Name is_zero = may_be_by_zero ? op("Equal", b, number(0)) : "";
    if (may_be_by_zero) b = where(is_zero, number(1), b);
    const Name quotient = op("Div", a, b);
    if (wants_remainder) return op("Sub", a, op("Mul", quotient, b));
    return may_be_by_zero ? where(is_zero, number(0), quotient) : quotient;
  }

  // ONNX shifts only unsigned integers, so a negative one is inverted before and after a shift to the right.
  Name shift(const Name& a, const Name& count, bool is_left) {
    const Name sign =
        is_left || is_unsigned_integer(dtype_) ? number(0) : where(op("Less", a, number(0)), number(-1), number(0));
    const Name width = number(info_of(dtype_).bits);
    const Name is_within = op("And", op("LessOrEqual", number(0), count), op("Less", count, width));
    const Name bits = net_.cast(op("BitwiseXor", a, sign), DType::UInt64);
    const Name by = net_.cast(where(is_within, count, number(0)), DType::UInt64);
    const Name moved = net_.cast(net_.add("BitShift", {bits, by}, {{"direction", is_left ? "LEFT" : "RIGHT"}}), dtype_);
    return op("BitwiseXor", where(is_within, moved, number(0)), sign);
  }

  // This is Kahan's form, which corrects for the rounding of 1 + x.
  Name log1p(const Name& x) {
    const Name sum = op("Add", x, number(1));
    const Name kept = op("Sub", sum, number(1));
    const Name logarithm = op("Log", sum);
    const Name corrected = where(op("Equal", kept, x), logarithm, op("Mul", logarithm, op("Div", x, kept)));
    return where(op("Equal", sum, number(1)), x, corrected);
  }

  // A reciprocal shows the sign of a zero.
  Name atan2(const Name& y, const Name& x) {
    const auto is_negative = [&](const Name& value) {
      return op("Less", op("Add", value, op("Reciprocal", value)), number(0));
    };
    const Name slope = where(op("Equal", op("Abs", y), number(0)), y, op("Div", y, x));
    const Name half_turn = where(is_negative(y), number(-std::numbers::pi), number(std::numbers::pi));
    return op("Add", op("Atan", slope), where(is_negative(x), half_turn, number(0)));
  }

  Net& net_;
  DType dtype_;
};

class FormulaWriter {
 public:
  explicit FormulaWriter(const CoreCall& at) : at_(at), net_(at.net) {
    const Call& call = at.call;
    Formula formula;
    Terms terms(formula, call, [&](size_t input) { return formula.input(input, call.input(input).dtype); });
    terms.write_sizes_with([&](const Dim& size) {
      sizes_.push_back(size);
      return formula.input(call.input_count() + sizes_.size() - 1, DType::Int64);
    });
    const Loop loop = terms.finish(std::get<ExpressionBody>(call.op().body).write(terms, call));
    program_ = pruned(loop.program);
    shape_ = loop.shape;
    for (int64_t axis = 0; axis < rank(); ++axis) {
      if (program_.reduced_axes[axis]) reduced_.push_back(axis);
    }
  }

  Names write() {
    for (const Instruction& instruction : program_.instructions) terms_.push_back(term_of(instruction));
    Names outputs;
    for (size_t i = 0; i < program_.outputs.size(); ++i) {
      const Term& term = terms_[program_.outputs[i]];
      const Type& type = at_.results[i];
      const bool is_reduced = term.is_of_row && term.rank > 0;
      const Name value = as(term, type.dtype);
      outputs.push_back(!is_reduced             ? stretched(value, term, type.shape)
                        : type.rank() == rank() ? value
                                                : net_.add("Squeeze", {value, net_.integers(reduced_)}));
    }
    return outputs;
  }

 private:
  int64_t rank() const { return std::ssize(shape_); }

  AxisSet varying_axes(const Dims& shape) const {
    AxisSet axes;
    for (size_t axis = 0; axis < shape.size(); ++axis) axes[shape_.size() - shape.size() + axis] = !shape[axis].is(1);
    return axes;
  }

  Name stretched(const Name& value, const Term& term, const Dims& shape) {
    const bool is_whole = term.rank == std::ssize(shape) && (varying_axes(shape) & ~term.varies).none();
    return is_whole ? value : at_.sizes.expand(value, shape);
  }

  Name as(const Term& term, DType dtype) {
    return term.number          ? net_.scalar(*term.number, dtype)
           : term.held == dtype ? term.name
                                : net_.cast(term.name, dtype);
  }

  Term input(size_t index) {
    if (index >= at_.x.size()) return {at_.sizes.scalar(sizes_[index - at_.x.size()]), DType::Int64};
    const Type& type = at_.call.input(index);
    return {at_.x[index], type.dtype, type.rank(), varying_axes(type.shape), false};
  }

  Term position(AxisSet axes) {
    Dims shape = shape_;
    for (int64_t axis = 0; axis < rank(); ++axis) shape[axis] = axes[axis] ? shape[axis] : 1;
    return {at_.sizes.reshape(at_.sizes.count_to(product(shape)), shape), DType::Int64, rank(), varying_axes(shape),
            false};
  }

  static Term number(const Instruction& constant) {
    const DType held = compute_type(constant.dtype);
    const NDArray array(held, {});
    std::memcpy(ArrayAccess::write(array).data, &constant.immediate, size_of(held));
    return {.name = "", .held = held, .number = scalars_of(array).front()};
  }

  Term cast(Term term, DType from, DType to) {
    const bool is_size = term.rank == 0 && term.is_of_row && !term.number;
    if (is_floating(from) && is_integer(to)) {
      term.name = Arithmetic(net_, compute_type(from)).saturated(as(term, compute_type(from)), to);
      term.held = compute_type(to);
    } else {
      // A size stands for a parameter, which is not rounded to a half type.
      if (is_size && is_half(to)) to = DType::Float32;
      term.name = as(term, to);
      term.held = to;
    }
    term.number.reset();
    return term;
  }

  // ONNX Runtime sums integers in float64, so the two halves of their bits are summed apart.
  Name exact_sum(const Name& x) {
    const auto sum = [&](const Name& part) { return net_.add("ReduceSum", {part, net_.integers(reduced_)}); };
    const Name base = net_.scalar(int64_t{1} << 32, DType::Int64);
    const Name high = net_.add("Div", {x, base});
    const Name low = net_.add("Sub", {x, net_.add("Mul", {high, base})});
    return net_.add("Add", {net_.add("Mul", {sum(high), base}), sum(low)});
  }

  // A runtime's float32 sums are pairwise or in lanes, and need no float64.
  Term reduce(const Instruction& reduction, const Term& term, DType source) {
    using enum Primitive;
    const Primitive how = reduction.primitive;
    const DType dtype = compute_type(source);
    Name value = stretched(as(term, dtype), term, shape_);
    const bool may_be_large = is_integer(dtype) && info_of(dtype).bits == 64 &&
                              program_.instructions[reduction.sources[0]].domain() != Domain::Conversion;
    if (!reduced_.empty() && how == Sum && may_be_large)
      value = net_.cast(exact_sum(net_.cast(value, DType::Int64)), dtype);
    else if (!reduced_.empty())
      value = net_.add(how == Sum         ? "ReduceSum"
                       : how == Product   ? "ReduceProd"
                       : how == ReduceMax ? "ReduceMax"
                                          : "ReduceMin",
                       {value, net_.integers(reduced_)});
    return {value, dtype, rank(), varying_axes(shape_) & ~program_.reduced_axes, true};
  }

  // Each position gets one draw. ONNX has its own generators, so only the distribution is kept.
  Term draw(const Instruction& instruction, Term positions) {
    const bool is_normal = instruction.primitive == Primitive::Normal;
    const bool is_plain =
        is_normal || instruction.primitive == Primitive::Uniform || instruction.primitive == Primitive::Nd4jUniform;
    if (!is_plain) fail(Status::Unsupported, "ONNX has no function {}", info(instruction.primitive).function);
    if (program_.instructions[instruction.sources[0]].primitive != Primitive::Position)
      fail(Status::Unsupported, "ONNX cannot draw the same number for several elements");
    positions.name = net_.add(is_normal ? "RandomNormalLike" : "RandomUniformLike", {positions.name},
                              {{"dtype", info_of(DType::Float32).onnx_code}});
    positions.held = DType::Float32;
    return positions;
  }

  // These keep booleans as booleans, and say relu where a runtime looks for it.
  std::optional<Name> plainer_form(Primitive primitive, DType dtype, const Term& a, const Term& b) {
    using enum Primitive;
    const bool is_with_zero = b.number && b.number->to_double() == 0;
    if (primitive == Maximum && dtype == DType::Float32 && is_with_zero) return net_.add("Relu", {as(a, dtype)});
    if (dtype != DType::Bool) return std::nullopt;
    if (primitive == Equal && is_with_zero) return net_.add("Not", {as(a, dtype)});
    if (info(primitive).domain != Domain::Integer || primitive == ShiftLeft || primitive == ShiftRight)
      return std::nullopt;
    return net_.add(primitive == And ? "And" : primitive == Or ? "Or" : "Xor", {as(a, dtype), as(b, dtype)});
  }

  Term combine(const Instruction& instruction) {
    const std::span<const int> sources = instruction.arguments();
    const DType given = program_.instructions[sources.back()].dtype;
    const DType dtype = compute_type(given);
    const Term& last = terms_[sources.back()];
    Term result{"", instruction.domain() == Domain::Comparison ? DType::Bool : dtype};
    for (const int source : sources) {
      result.rank = std::max(result.rank, terms_[source].rank);
      result.varies |= terms_[source].varies;
      result.is_of_row = result.is_of_row && terms_[source].is_of_row;
    }
    if (std::optional<Name> plain = plainer_form(instruction.primitive, given, terms_[sources[0]], last)) {
      result.name = *std::move(plain);
      result.held = given;
      return result;
    }
    const bool chooses = instruction.primitive == Primitive::Choose;
    Names x;
    for (const int source : sources) x.push_back(as(terms_[source], chooses && x.empty() ? DType::Bool : dtype));
    result.name =
        Arithmetic(net_, dtype).apply(instruction.primitive, x, !last.number || last.number->to_double() == 0);
    return result;
  }

  Term term_of(const Instruction& instruction) {
    if (instruction.primitive == Primitive::Input) return input(instruction.immediate);
    if (instruction.primitive == Primitive::Position) return position(instruction.immediate);
    if (instruction.is_constant()) return number(instruction);
    const Term& first = terms_[instruction.sources[0]];
    const DType source = program_.instructions[instruction.sources[0]].dtype;
    switch (instruction.domain()) {
      case Domain::Conversion: return cast(first, source, instruction.dtype);
      case Domain::Reduction: return reduce(instruction, first, source);
      case Domain::Random: return draw(instruction, first);
      default: return combine(instruction);
    }
  }

  const CoreCall& at_;
  Net& net_;
  Program program_;
  Dims shape_;
  Axes reduced_;
  Dims sizes_;  // The formula reads these as inputs, after the call's own.
  std::vector<Term> terms_;
};

}  // namespace

Names write_formula(const CoreCall& at) { return FormulaWriter(at).write(); }

}  // namespace ndg::core::onnx
