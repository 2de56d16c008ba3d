// Fourier transforms and mel filters. A complex number is a last axis of two elements.
#include "ops/onnx/signal.h"

namespace ndg::core::onnx {
namespace {

Var as_complex(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 2);
  require(x[0].size(-1) == 1 || x[0].size(-1) == 2, "{}: expected a last size of 1 or 2, got the shape {}",
          call.input_name(0), x[0].shape());
  return pad_axis(widened(x[0]), x[0].rank() - 1, 0, 2 - x[0].size(-1));
}

Var with_length(const Var& signal, const Dim& length) {
  return pad_axis(signal, signal.rank() - 2, 0, length - signal.size(-2));
}

Var forward(const Var& signal, const Call& call) {
  const Var spectrum = invoke(ops::fft, {signal});
  return call.flag("onesided") ? narrow(spectrum, -2, 0, signal.size(-2) / 2 + 1) : spectrum;
}

// A real signal's missing frequencies are the conjugates of the others, in reverse.
Var with_both_sides(const Var& half, const Dim& length) {
  const Var own = with_length(half, length / 2 + 1);
  const Var mirrored = narrow(own, -2, (length - 1) / 2, (length - 1) / 2, -1);
  return concat({own, mirrored * numbers(half.builder(), {1, -1}, half.dtype())}, -2);
}

Var dft(const Inputs& x, const Call& call) {
  const Var input = as_complex(x, call);
  const int64_t axis = checked_axis(call.has("axis")             ? call.integer("axis")
                                    : call.integer("opset") < 20 ? 1
                                                                 : -2,
                                    input.rank());
  require(axis < input.rank() - 1, "axis: expected one before the last, which has the parts of each number");
  const Var signal = move_axis(input, axis, -2);
  const bool gives_reals = call.flag("inverse") && call.flag("onesided");
  const Dim length = call.has("dft_length") ? call.size("dft_length")
                     : gives_reals          ? 2 * (signal.size(-2) - 1)
                                            : signal.size(-2);
  require(length > 0, "input 'dft_length': expected 1 or more, got {}", length);
  Var result = gives_reals ? with_both_sides(signal, length) : with_length(signal, length);
  result = call.flag("inverse") ? invoke(ops::fft, {result}, {{"inverse", true}}) / size_value(x.builder, length)
                                : forward(result, call);
  return cast(move_axis(gives_reals ? narrow(result, -1, 0, 1) : result, -2, axis), x[0].dtype());
}

// ONNX Runtime also takes a real signal with no last axis, as exporters write it.
// Vocoders divide the imaginary part by the real one. In float32 a faint bin can cancel to exactly 0 in both, and the
// NaN then spoils all the audio, so this works in float64.
Var stft(const Inputs& x, const Call& call) {
  const Var signal = as_complex({x.builder, {x[0].rank() == 2 ? expand(x[0], 2) : x[0]}}, call);
  require(signal.rank() == 3, "input 'signal': expected rank 3, got the shape {}", x[0].shape());
  if (x[2]) call.expect_rank(2, 1);
  const Dim length = call.has("frame_length") ? call.size("frame_length") : x[2] ? x[2].size(0) : signal.size(1);
  const Dim& step = call.size("frame_step");
  require(step > 0 && length > 0 && length <= signal.size(1),
          "expected a step of 1 or more and frames of 1 to {} samples, got {} and {}", signal.size(1), step, length);
  Var frames = sliding_windows(cast(signal, DType::Float64), 1, length, step);
  if (x[2]) {
    call.expect_shape(2, {length});
    frames = frames * expand(widened(x[2]), 1);
  }
  return cast(forward(frames, call), x[0].dtype());
}

// Each filter is a triangle between the bins of three neighbouring mel frequencies.
Var mel_weights(const Inputs& x, const Call& call) {
  const int64_t filters = call.integer("num_mel_bins");
  const int64_t length = call.integer("dft_length");
  require(filters >= 0 && length >= 0 && call.integer("sample_rate") > 0,
          "expected sizes of 0 or more and a positive rate, got {}, {} and {}", filters, length,
          call.size("sample_rate"));
  const double low = std::log1p(call.number("lower_edge_hertz") / 700);
  const double step = (std::log1p(call.number("upper_edge_hertz") / 700) - low) / (static_cast<double>(filters) + 2);
  const Var hertz = invoke("expm1", {cast(count_to(x.builder, Dim(filters) + 2), DType::Float64) * step + low}) * 700;
  const Var edges = invoke(
      "floor", {with_scalar("div_scalar", hertz * (static_cast<double>(length) + 1), call.integer("sample_rate"))});
  const Var weights = compute("triangle",
                              {expand(count_to(x.builder, length / 2 + 1), 1), narrow(edges, 0, 0, filters),
                               narrow(edges, 0, 1, filters), narrow(edges, 0, 2, filters)},
                              [](Terms& t) {
                                const Expr slope =
                                    select(t[0] < t[2], (t[0] - t[1]) / (t[2] - t[1]), (t[3] - t[0]) / (t[3] - t[2]));
                                return select(t[0] == t[2], 1, max(slope, 0));
                              });
  return cast(weights, call.dtype("output_datatype"));
}

}  // namespace

Var sliding_windows(const Var& x, int64_t axis, const Dim& size, const Dim& step) {
  const Var starts = count_to(x.builder(), (x.size(axis) - size) / step + 1) * size_value(x.builder(), step);
  return take(x, expand(starts, 1) + count_to(x.builder(), size), axis);
}

void declare_signal(Registry& registry) {
  declare(registry, "DFT", "The discrete Fourier transform along an axis, or its inverse.", "input dft_length? axis?",
          {attr::integer("dft_length").or_input(1).optional(), attr::integer("axis").or_input(2).optional(),
           attr::flag("inverse"), attr::flag("onesided"), attr::integer("opset", kNewestOpset)})
      .composite(dft)
      .sample({floats({2, 10, 1}, -1, 1)}, {{"onesided", true}})
      .sample({floats({2, 6, 2}, -1, 1)}, {{"inverse", true}});
  declare(registry, "STFT", "The Fourier transforms of the overlapping, windowed frames of a signal.",
          "signal frame_step window? frame_length?",
          {attr::integer("frame_step").or_input(1), attr::integer("frame_length").or_input(3).optional(),
           attr::flag("onesided", true)})
      .composite(stft)
      .sample({floats({2, 20, 1}, -1, 1), all_equal({}, 3), floats({8}, 0, 1)}, {{"frame_step", 3}});
  declare(registry, "MelWeightMatrix", "The matrix that takes a spectrum to mel bins.",
          "num_mel_bins dft_length sample_rate lower_edge_hertz upper_edge_hertz",
          {attr::integer("num_mel_bins").or_input(0), attr::integer("dft_length").or_input(1),
           attr::integer("sample_rate").or_input(2), attr::number("lower_edge_hertz").or_input(3),
           attr::number("upper_edge_hertz").or_input(4), attr::dtype("output_datatype", DType::Float32)})
      .composite(mel_weights)
      .sample({all_equal({}, 4), all_equal({}, 32), all_equal({}, 8000), all_equal({}, 20, DType::Float32),
               all_equal({}, 4000, DType::Float32)},
              {{"num_mel_bins", 4},
               {"dft_length", 32},
               {"sample_rate", 8000},
               {"lower_edge_hertz", 20},
               {"upper_edge_hertz", 4000}});
}

}  // namespace ndg::core::onnx
