#include "helpers/cuda/library_options.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <numbers>

#include "libnd4j/cuda_driver.h"
#include "libnd4j/error.h"
#include "loops/cuda/disk_cache.h"
#include "loops/loops.h"

namespace ndg::core::helpers::cuda {
namespace {

using Clock = std::chrono::steady_clock;

// The launches go through a CUDA graph, since a short kernel takes less time than the host does to launch it.
Clock::duration time_of(CudaDriver& driver, const std::function<bool()>& run) {
  constexpr int kLaunches = 8;
  constexpr int kRounds = 3;
  Clock::duration best = Clock::duration::max();
  if (!run()) return best;
  const std::unique_ptr<CudaGraph> graph = driver.capture([&] {
    for (int i = 0; i < kLaunches; ++i) run();
  });
  for (int round = 0; graph && round < kRounds; ++round) {
    driver.synchronize();
    const Clock::time_point start = Clock::now();
    graph->launch();
    driver.synchronize();
    best = std::min(best, Clock::now() - start);
  }
  return best;
}

size_t fastest(CudaDriver& driver, size_t count, const std::function<bool(size_t)>& run) {
  std::vector<Clock::duration> times(count);
  for (size_t i = 0; i < count; ++i) times[i] = time_of(driver, [&] { return run(i); });
  return std::ranges::min_element(times) - times.begin();
}

Expr activated(const Activation& activation, const Expr& x) {
  constexpr double kTanhScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  if (activation.kind == Activation::Kind::GeluTanh)
    return 0.5 * x * (1 + tanh(kTanhScale * (x + 0.044715 * x * x * x)));
  return activation.is_relu() ? max(x, 0) : x;
}

}  // namespace

Tuner tuner_for(Device device) {
  return [device](const std::string& problem, size_t count, const std::function<bool(size_t)>& run) {
    CudaDriver& driver = cuda_driver(device);
    const std::string choice =
        core::cuda::cached_on_disk(fmt::format("{} {} of {}\n", driver.describe(), problem, count), ".choice",
                                   [&] { return std::to_string(fastest(driver, count, run)); });
    size_t index = 0;
    std::from_chars(choice.data(), choice.data() + choice.size(), index);
    return index < count ? index : 0;
  };
}

void apply_epilogue(Device device, const Epilogue& epilogue, const View& totals, int64_t channel_axis,
                    const View& result) {
  Formula formula;
  std::vector<View> inputs;
  const auto term = [&](const void* data, const Strides& strides) {
    inputs.push_back({static_cast<std::byte*>(const_cast<void*>(data)), totals.dtype, totals.shape, strides});
    return cast(formula.input(inputs.size() - 1, totals.dtype), compute_type(totals.dtype));
  };
  Strides per_channel(totals.rank(), 0);
  per_channel[channel_axis] = 1;
  Expr sum = term(totals.data, totals.strides);
  if (epilogue.bias != nullptr) sum = sum + term(epilogue.bias, per_channel);
  if (epilogue.residual != nullptr) sum = sum + term(epilogue.residual, totals.strides);
  run_program(formula.finish({cast(activated(epilogue.activation, sum), result.dtype)}),
              {.device = device, .shape = result.shape, .inputs = inputs, .outputs = {&result, 1}});
}

}  // namespace ndg::core::helpers::cuda
