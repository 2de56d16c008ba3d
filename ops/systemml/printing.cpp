// These opcodes make text, which is work for the host.
#include <fmt/printf.h>

#include <cmath>

#include "libnd4j/plain_text.h"

#include "loops/loops.h"
#include "ops/systemml/dialect.h"

namespace ndg::core::systemml {
namespace {

KernelBody making_text(std::string (*write)(const Operands&, const Call&)) {
  return {.infer = [](const Call&) { return Types{{DType::Utf8, {}}}; },
          .run = [write](const Operands& on, const Call& call) { *on.outputs[0].as<std::string>() = write(on, call); },
          .is_host_work = true};
}

std::string joined_scalars(const Operands& on, const Call& /*call*/) {
  std::string text;
  for (const View& scalar : on.inputs) text += text_of(scalar);
  return text;
}

std::string matrix_as_text(const Operands& on, const Call& call) {
  constexpr int64_t kUsualSize = 100;
  constexpr int64_t kMaxDecimals = 340;
  call.expect_rank(0, 2);
  require(call.input(0).dtype != DType::Utf8, "input 'target': expected numbers, got text");
  const auto setting = [&](const char* name, int64_t usual) { return call.has(name) ? call.integer(name) : usual; };
  const DenseInput cells(Device::cpu(), on.inputs[0], DType::Float64);
  const int64_t decimals = std::clamp<int64_t>(setting("decimal", 3), 0, kMaxDecimals);
  std::string text;
  for (int64_t row = 0; row < std::min(cells.shape[0], setting("rows", kUsualSize)); ++row) {
    for (int64_t column = 0; column < std::min(cells.shape[1], setting("cols", kUsualSize)); ++column) {
      const double cell = cells.as<double>()[row * cells.shape[1] + column];
      text.append(column > 0 ? " " : "")
          .append(std::isfinite(cell) ? fmt::format("{:.{}f}", cell == 0 ? 0 : cell, decimals) : java_number(cell));
    }
    text += '\n';
  }
  return text;
}

std::string converted(const std::string& conversion, const View& scalar) {
  const char letter = conversion.back();
  const std::string as_string = conversion.substr(0, conversion.size() - 1) + 's';
  std::string text = text_of(scalar);
  if (scalar.dtype == DType::Bool) text = text == "TRUE" ? "true" : "false";
  if (letter == 's' || (letter == 'b' && scalar.dtype == DType::Bool)) return fmt::sprintf(as_string, text);
  if ((letter == 'd' || letter == 'x') && scalar.dtype == DType::Int64)
    return fmt::sprintf(conversion, *scalar.as<int64_t>());
  require((letter == 'f' || letter == 'e' || letter == 'E') && scalar.dtype == DType::Float64, "{} cannot show {}",
          excerpt(conversion), scalar.dtype);
  return std::isfinite(*scalar.as<double>()) ? fmt::sprintf(conversion, *scalar.as<double>()) : text;
}

// The conversions are Java's, as far as they are also C's.
std::string formatted(const Operands& on, const Call& /*call*/) {
  constexpr size_t kMaxConversionLength = 8;
  const std::string format = text_of(on.inputs[0]);
  std::string text;
  size_t next = 1;
  for (size_t at = 0; at < format.size();) {
    const size_t start = std::min(format.find('%', at), format.size());
    text.append(format, at, start - at);
    if (start == format.size()) break;
    at = std::min(format.find_first_not_of("-+ 0123456789.", start + 1), format.size() - 1) + 1;
    const std::string conversion = format.substr(start, at - start);
    if (conversion == "%%" || conversion == "%n") {
      text += conversion == "%%" ? '%' : '\n';
      continue;
    }
    require(next < on.inputs.size(), "the format has more conversions than the {} values given", next - 1);
    require(conversion.size() <= kMaxConversionLength, "the conversion {} is too wide", excerpt(conversion));
    try {
      text += converted(conversion, on.inputs[next++]);
    } catch (const fmt::format_error& error) {
      fail(Status::InvalidArgument, "the conversion {}: {}", excerpt(conversion), error.what());
    }
  }
  return text;
}

Var joined_by_print(const Vars& scalars) {
  const OpDecl& op = dialect().at("print");
  return scalars[0].builder().call(op, scalars, Attributes(op.attribute_specs))[0];
}

}  // namespace

std::string text_of(const View& scalar) {
  require(scalar.rank() == 0, "expected a scalar, got a matrix; toString makes text of one");
  switch (scalar.dtype) {
    case DType::Utf8: return *scalar.as<std::string>();
    case DType::Bool: return *scalar.as<uint8_t>() != 0 ? "TRUE" : "FALSE";
    case DType::Int64: return std::to_string(*scalar.as<int64_t>());
    case DType::Float64: return java_number(*scalar.as<double>());
    default: fail(Status::InvalidArgument, "expected a scalar of float64, int64, bool or text, got {}", scalar.dtype);
  }
}

Var as_text(const Var& scalar) { return joined_by_print({scalar}); }
Var joined_text(const Var& a, const Var& b) { return joined_by_print({a, b}); }

// The result of print and printf is their line.
void declare_printing(Dialect& opcodes) {
  const SampleInput text = {{}, 0, 9, DType::Utf8};
  opcodes.declare("print", "scalars... out")
      .kernel(making_text(joined_scalars))
      .sample({text, int64s({}, 0, 9), bools({})});
  opcodes.declare("printf", "scalars... out").kernel(making_text(formatted)).sample({text});
  opcodes.declare("toString", "= target #rows? #cols? #decimal? out")
      .kernel(making_text(matrix_as_text))
      .sample({floats({3, 5})}, {{"decimal", 2}});
}

}  // namespace ndg::core::systemml
