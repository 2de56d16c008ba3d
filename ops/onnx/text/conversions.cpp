// Casts between text and numbers.
#include <charconv>

#include "ops/onnx/text/text.h"

namespace ndg::core::onnx {
namespace {

template <typename T>
std::optional<Scalar> parsed_as(std::string_view text) {
  T number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional<Scalar>(number) : std::nullopt;
}

void format_all(const Operands& on, const Call& /*call*/) {
  const NDArray numbers = NDArray::borrow(on.inputs[0], Device::cpu(), nullptr, false);
  std::ranges::transform(scalars_of(numbers), on.outputs[0].as<std::string>(), format_number);
}

void parse_all(const Operands& on, const Call& call) {
  std::vector<Scalar> numbers;
  std::ranges::transform(Texts(on, call, 0), std::back_inserter(numbers), parse_number);
  copy(Device::cpu(), ArrayAccess::read(array_of_scalars(numbers, on.outputs[0].dtype, on.outputs[0].shape)),
       on.outputs[0]);
}

}  // namespace

// ONNX Runtime writes eight digits of any float.
std::string format_number(Scalar number) {
  if (!number.is_floating()) return format_as(number);
  const double value = number.to_double();
  return std::isnan(value) ? "NaN" : std::isinf(value) ? (value > 0 ? "INF" : "-INF") : fmt::format("{:.8g}", value);
}

Scalar parse_number(std::string_view text) {
  std::string_view digits = text.substr(0, text.find_last_not_of(' ') + 1);
  digits.remove_prefix(std::min(digits.find_first_not_of(" +"), digits.size()));
  for (const auto parse : {parsed_as<int64_t>, parsed_as<uint64_t>, parsed_as<double>}) {
    if (const std::optional<Scalar> number = parse(digits)) return *number;
  }
  fail(Status::InvalidArgument, "expected a number, got {:?}", text);
}

void declare_conversions(Registry& registry) {
  registry.declare("(format numbers)", "Each number as text, for Cast.")
      .inputs({{"input", TypeSet::Castable}})
      .kernel({.infer = [](const Call& call) { return Types{{DType::Utf8, call.input(0).shape}}; },
               .run = format_all,
               .is_host_work = true})
      .sample({int64s({3, 5}, -9, 9)});
  declare(registry, "(parse numbers)", "The number that each string spells, for Cast.", "input", {attr::dtype("dtype")})
      .kernel({.infer = [](const Call& call) { return Types{{call.dtype("dtype"), call.input(0).shape}}; },
               .run = parse_all,
               .is_host_work = true})
      .sample({SampleInput{{3, 5}, 0, 99, DType::Utf8}}, {{"dtype", DType::Float64}});
}

}  // namespace ndg::core::onnx
