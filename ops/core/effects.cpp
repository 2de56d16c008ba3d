// Ops that are run for what they check or change, and the one that makes a value wait for them.
#include <cstdio>

#include "loops/loops.h"
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

constexpr Device kHost = Device::cpu();

Types one_flag(const Call& /*call*/) { return {{DType::Bool, {}}}; }

std::string describe_first_elements(const View& array, int64_t most = 6) {
  const bool is_kept = array.dtype == DType::Utf8 || array.dtype == DType::Int64 || array.dtype == DType::UInt64;
  const DenseInput dense(kHost, array, is_kept ? array.dtype : DType::Float64);
  const int64_t shown = std::min(dense.count(), most);
  const auto list = [&](const auto* first, const char* separator) {
    return fmt::to_string(fmt::join(std::span(first, shown), separator));
  };
  const std::string text = dense.dtype == DType::Utf8     ? list(dense.as<std::string>(), " ")
                           : dense.dtype == DType::Int64  ? list(dense.as<int64_t>(), ", ")
                           : dense.dtype == DType::UInt64 ? list(dense.as<uint64_t>(), ", ")
                                                          : list(dense.as<double>(), ", ");
  return array.rank() == 0 ? text : fmt::format("[{}{}]", text, shown < dense.count() ? ", ..." : "");
}

void assert_all(const Operands& on, const Call& call) {
  require(on.inputs[0].dtype != DType::Utf8, "the condition: expected a numeric or boolean type, got utf8");
  const DenseInput flags(kHost, on.inputs[0], DType::Bool);
  if (std::ranges::count(std::span(flags.data, flags.count()), std::byte{0}) == 0) return fill(kHost, on.outputs[0], 1);
  std::string message = call.text("message");
  for (size_t i = 1; i < on.inputs.size(); ++i)
    message += (i == 1 ? ": " : " ") + describe_first_elements(on.inputs[i]);
  fail(Status::InvalidArgument, "{}", message);
}

void copy_finite(const Operands& on, const Call& call) {
  const Scratch flags(kHost, DType::Bool, on.inputs[0].shape);
  evaluate(kHost, flags, {on.inputs[0]}, [](Formula&, const Exprs& x) { return x[0] - x[0] == 0; });
  if (std::ranges::count(std::span(flags.data, flags.count()), std::byte{0}) > 0) {
    fail(Status::InvalidArgument, "input 'x' has NaN or an infinity{}",
         call.has_input(1) ? ": " + describe_first_elements(on.inputs[1]) : "");
  }
  copy(kHost, on.inputs[0], on.outputs[0]);
}

void print(const Operands& on, const Call& call) {
  constexpr int64_t kMaxPrinted = 1000;
  const std::string label = call.has_input(1) ? describe_first_elements(on.inputs[1]) + " " : "";
  std::fputs(fmt::format("{}{} {}\n", label, call.input(0), describe_first_elements(on.inputs[0], kMaxPrinted)).c_str(),
             stdout);
  std::fflush(stdout);
  fill(kHost, on.outputs[0], 0);
}

Types first_type(const Call& call) { return {call.input(0)}; }
Var to_first_input(const Backward& at, size_t input) { return input == 0 ? at.dy[0] : Var(); }

}  // namespace

void declare_effects(Registry& registry) {
  const SampleInput block{{3, 12}};
  registry
      .declare("Assert",
               "True if every element of the first input is, and else an error with the message and the start of the "
               "other inputs.")
      .inputs({variadic("arrays", TypeSet::Any)})
      .attributes({attr::any_text("message", "the assertion failed")})
      .behaves(Behaviour::Effect)
      .kernel({.infer = one_flag, .run = assert_all, .is_host_work = true})
      .sample({SampleInput{{2}, 1, 2, DType::Bool}, block});

  registry.declare("check_numerics", "x, or an error with the message if it has NaN or an infinity.")
      .inputs({"x", optional("message", TypeSet::Any)})
      .kernel({.infer = first_type, .run = copy_finite, .is_host_work = true})
      .gradient(to_first_input)
      .sample({block});

  registry
      .declare("print_variable",
               "Prints a message, and the type and first thousand elements of x, on standard output. It gives 0.")
      .inputs({{"x", TypeSet::Any}, optional("message", TypeSet::Text)})
      .behaves(Behaviour::Effect)
      .kernel({.infer = [](const Call&) { return Types{{DType::Int32, {}}}; }, .run = print, .is_host_work = true})
      .sample({SampleInput{{}, 0, 9, DType::Int32}});

  registry.declare("after", "A copy of the first input, which is made only once the others have been computed.")
      .inputs({variadic("arrays", TypeSet::Any)})
      .kernel({.infer = first_type,
               .run = [](const Operands& on, const Call&) { copy(on.device, on.inputs[0], on.outputs[0]); }})
      .gradient(to_first_input)
      .sample({block, SampleInput{{}}});
}

}  // namespace ndg::core
