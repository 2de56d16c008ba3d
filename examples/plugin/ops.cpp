// A plug-in of two ops. Try: ndgraph ops com.example.Hypot --check --plugin libexample_ops.so
#include <cmath>
#include <ndgraph/ops.hpp>

namespace {

template <typename T>
void hypot_of(const ndg::Invocation& call) {
  const std::span x = call.input(0).as<const T>();
  const std::span y = call.input(1).as<const T>();
  const std::span result = call.output(0).as<T>();
  for (size_t i = 0; i < result.size(); ++i) result[i] = std::hypot(x[i], y[i]);
}

void declare_ops() {
  ndg::Op("leaky_gap", "(x - y)^2 where x is the larger, and slope times that elsewhere.")
      .inputs({"x", "y"})
      .attribute("slope", 0.1)
      .body([](ndg::Trace& x) {
        const ndg::Term squared = (x[0] - x[1]) * (x[0] - x[1]);
        return ndg::apply("where_broadcast", {x[0] > x[1], squared, squared * x.number("slope")});
      })
      .declare();

  ndg::Op("com.example.Hypot", "sqrt(x^2 + y^2), without overflow.")
      .inputs({"x", "y"})
      .shapes([](ndg::Invocation& call) {
        const ndg::Operand x = call.input(0);
        const ndg::Operand y = call.input(1);
        const bool is_wide = x.info.dtype == NDG_FLOAT32 || x.info.dtype == NDG_FLOAT64;
        if (!is_wide || y.info.dtype != x.info.dtype || y.shape() != x.shape())
          throw std::invalid_argument("expected float32 or float64 arrays of one dtype and shape");
        call.declare_output(x.info.dtype, x.shape());
      })
      .cpu([](ndg::Invocation& call) {
        call.input(0).info.dtype == NDG_FLOAT32 ? hypot_of<float>(call) : hypot_of<double>(call);
      })
      .cuda_source("__device__ void run(const Call& call, long i) { call.output0[i] = hypot(call.x[i], call.y[i]); }")
      .gradient(
          [](ndg::Trace& x) { return ndg::Terms{x.upstream() * x[0] / x.result(), x.upstream() * x[1] / x.result()}; })
      .declare();
}

}  // namespace

NDG_PLUGIN([] { return ndg::guarded(declare_ops); });
