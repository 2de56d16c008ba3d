// TensorFlow's simulation of quantised values.
#include "ops/families.h"

namespace ndg::core {
namespace {

// The range is shifted so that 0 is one of its levels.
Expr fake_quantize(Terms& x, const Call& call) {
  const int64_t bits = call.integer("bits");
  require(bits >= 2 && bits <= 16, "attribute 'bits': expected 2 to 16, got {}", bits);
  const DType wide = compute_type(x[0].dtype());
  const auto limit = [&](size_t input, const char* name) {
    return x.typed(call.has_input(input) ? x[input] : call.parameter(name), wide);
  };
  const Expr first = Expr::parameter(call.flag("narrow") ? 1 : 0);
  const Expr last = Expr::parameter((int64_t{1} << bits) - 1);
  const Expr low = limit(1, "low");
  const Expr step = (limit(2, "high") - low) / (x.typed(last, wide) - first);
  const Expr zero = floor(clamp(first - low / step, first, last) + 0.5);
  const Expr lowest = (first - zero) * step;
  const Expr level = floor((clamp(x[0], lowest, (last - zero) * step) - lowest) / step + 0.5);
  return cast(select(step == 0, 0, level * step + lowest), x[0].dtype());
}

}  // namespace

void declare_nd4j_quantization(Registry& registry) {
  for (const std::string ending : {"", "_per_channel"}) {
    const Shape limits = ending.empty() ? Shape() : Shape{12};
    registry
        .declare("fake_quant_with_min_max_vars" + ending,
                 "x, rounded to the nearest of 2^bits even levels from about low to high, or one fewer if narrow. The "
                 "limits broadcast along the last axis.")
        .also({("fake_quant_with_min_max_args" + ending).c_str()})
        .inputs({{"x", TypeSet::Floating}, optional("low_array"), optional("high_array")})
        .attributes({attr::number("low", -6).targ(0), attr::number("high", 6).targ(1), attr::integer("bits", 8).iarg(0),
                     attr::flag("narrow").barg(0)})
        .expression(fake_quantize)
        .sample({SampleInput{{3, 12}}, SampleInput{limits, -3, -1}, SampleInput{limits, 1, 3}}, {{"bits", 3}});
  }
}

}  // namespace ndg::core
