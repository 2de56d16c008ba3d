// Ops that make arrays from numbers, at random or not.
#include <bit>
#include <numbers>

#include "ops/onnx/dialect.h"

namespace ndg::core::onnx {
namespace {

Var range(const Inputs& x, const Call& call) {
  const DType dtype = x[0].dtype();
  if (is_floating(dtype)) {
    return invoke_all(x.builder, "range", {},
                      {{"start", call.get("start")},
                       {"limit", call.get("limit")},
                       {"step", call.get("delta")},
                       {"dtype", dtype}})
        .front();
  }
  const auto whole = [&](const char* name) {
    const std::optional<Dim> number = call.whole_number(name);
    require(number.has_value(), "input '{}': expected an integer, got {}", name, call.get(name).describe());
    return *number;
  };
  const Dim start = whole("start");
  const Dim delta = whole("delta");
  require(delta != 0, "input 'delta': expected a number other than 0");
  const Dim sign = delta > 0 ? 1 : -1;
  const Dim distance = (whole("limit") - start) * sign;
  Var values = count_to(x.builder, distance < 0 ? 0 : divide_up(distance, delta * sign));
  if (!delta.is(1)) values = values * size_value(x.builder, delta);
  return cast(start.is(0) ? values : values + size_value(x.builder, start), dtype);
}

Var eye_like(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  const Var rows = expand(count_to(x.builder, x[0].size(0)), 1) + call.integer("k");
  return cast(invoke("equals", {rows, count_to(x.builder, x[0].size(1))}), call.dtype_or("dtype", x[0].dtype()));
}

// Returns the sum of weights[k] cos(k angle).
Var cosine_window(const Inputs& x, const Call& call, std::initializer_list<double> weights) {
  const int64_t size = call.integer("size");
  const double step = 2 * std::numbers::pi / static_cast<double>(call.flag("periodic") ? size : size - 1);
  const Var angles = cast(count_to(x.builder, size), DType::Float64) * step;
  Var total = number_like(angles, 0);
  for (int k = 0; const double weight : weights) total = total + invoke("cos", {angles * k++}) * weight;
  return cast(total, call.dtype("output_datatype"));
}

void declare_cosine_windows(Registry& registry) {
  const auto window = [&](const char* name, const char* doc) -> OpDecl& {
    return declare(registry, name, doc, "size",
                   {attr::integer("size").or_input(0), attr::flag("periodic", true),
                    attr::dtype("output_datatype", DType::Float32)});
  };
  window("HannWindow", "A Hann window of some size.")
      .composite([](const Inputs& x, const Call& call) { return cosine_window(x, call, {0.5, -0.5}); })
      .sample({all_equal({}, 6)}, {{"size", 6}});
  window("BlackmanWindow", "A Blackman window of some size.")
      .composite([](const Inputs& x, const Call& call) { return cosine_window(x, call, {0.42, -0.5, 0.08}); })
      .sample({all_equal({}, 6)}, {{"size", 6}});
  window("HammingWindow", "A Hamming window of some size.")
      .attributes({attr::number("alpha").optional(), attr::number("beta").optional(), attr::integer("opset")})
      .composite([](const Inputs& x, const Call& call) {
        const double usual = call.integer("opset") < 29 ? 25.0 / 46 : 0.54;
        return cosine_window(
            x, call,
            {call.has("alpha") ? call.number("alpha") : usual, call.has("beta") ? -call.number("beta") : usual - 1});
      })
      .sample({all_equal({}, 6)}, {{"size", 6}, {"opset", kNewestOpset}});
}

// A random op's last input counts the trips of the loops around it. The reader's number_trips_for_seeded_draws adds it.
Var trip_of(const Inputs& x, const Call& call) { return x[call.op().input_specs.size() - 1]; }

// A seed of 0 would mean none.
int64_t seed_of(const Call& call) {
  return static_cast<int64_t>(std::bit_cast<uint64_t>(call.number("seed")) >> 1 | 1);
}

// Each trip starts at an offset of its own in the seed's stream.
Expr draw_on_trip(Terms& x, const Call& call) {
  constexpr int64_t kScatter = 0x1E3779B97F4A7C15;
  constexpr int64_t kStarts = (int64_t{1} << 57) - 4;
  x.stretch_to(call.sizes("shape"));
  x.use_draw(first_draw(call.integer("seed"), Generator::Philox));
  const Expr offset = (cast(x[0], DType::Int64) * kScatter & kStarts) + x.position();
  const bool is_normal = call.flag("is_normal");
  const DType dtype = call.dtype("dtype");
  const Expr standard = Formula::draw(is_normal ? Primitive::Normal : Primitive::Uniform, DType::Float32, {offset});
  const Expr start = x.typed(call.parameter("start"), compute_type(floating(dtype)));
  const Expr value = cast(start + cast(standard, start.dtype()) * call.parameter("scale"), dtype);
  // Rounding may reach the upper end.
  return is_normal ? value : select(value == cast(start + call.parameter("scale"), dtype), cast(start, dtype), value);
}

// The two numbers are the mean and deviation of a normal distribution, or the ends of a uniform one.
Var draw(const Inputs& x, const Call& call, const Type& type, bool is_normal, double first, double second) {
  NamedAttributes attributes = {{"shape", type.shape}, {"dtype", type.dtype}};
  if (call.has("seed")) attributes.emplace_back("seed", seed_of(call));
  if (const Var trip = trip_of(x, call)) {
    attributes.insert(attributes.end(),
                      {{"is_normal", is_normal}, {"start", first}, {"scale", is_normal ? second : second - first}});
    return invoke_onnx(x.builder, "(draw on trip)", {trip}, attributes);
  }
  attributes.insert(attributes.end(), {{is_normal ? "mean" : "low", first}, {is_normal ? "stddev" : "high", second}});
  return invoke_all(x.builder, is_normal ? "distribution_gaussian" : "randomuniform", {}, attributes).front();
}

Var uniform_below(const Inputs& x, const Call& call, const Var& probability) {
  return invoke("less", {draw(x, call, {DType::Float32, x[0].shape()}, false, 0, 1), probability});
}

// A draw is looked up among the running sums of the probabilities.
Var multinomial(const Inputs& x, const Call& call) {
  call.expect_rank(0, 2);
  const Var bounds = invoke(ops::running_sum, {invoke(ops::softmax, {cast(x[0], DType::Float64)})});
  const Var draws = draw(x, call, {DType::Float32, {x[0].size(0), call.size("sample_size")}}, false, 0, 1);
  return cast(invoke(ops::searchsorted, {bounds, draws * narrow(bounds, 1, bounds.size(1) - 1, 1)}),
              call.dtype_or("dtype", DType::Int32));
}

Var kept_share(const Inputs& x, const Call& call) {
  return 1.0 - (x[1] ? x[1] : number_like(x[0], call.scalar("ratio")));
}

Var draw_dropout(const Inputs& x, const Call& call) {
  return call.flag("training_mode") ? uniform_below(x, call, kept_share(x, call))
                                    : full(x.builder, {DType::Bool, x[0].shape()}, 1);
}

// Before opset 10 the mask had the data's type.
Vars apply_dropout(const Inputs& x, const Var& mask, const Call& call) {
  const Var shown = call.integer("opset") < 10 ? cast(mask, x[0].dtype()) : mask;
  if (!call.flag("training_mode")) return {x[0], shown};
  return {select(mask, cast(x[0] / kept_share(x, call), x[0].dtype()), number_like(x[0], 0)), shown};
}

void declare_random(Registry& registry) {
  const auto random = [&](const char* name, std::string doc, std::string_view inputs) -> OpDecl& {
    return declare(registry, name, std::move(doc), inputs,
                   {attr::number("seed").optional(), attr::dtype("dtype").optional()})
        .behaves(Behaviour::Random);
  };
  const auto type = [](const Inputs& x, const Call& call) -> Type {
    return {call.dtype_or("dtype", x[0] ? x[0].dtype() : DType::Float32), x[0] ? x[0].shape() : call.sizes("shape")};
  };
  for (const bool is_like : {false, true}) {
    const char* shaped = is_like ? "in the shape of the input" : "in a given shape";
    const Sample sample = is_like ? Sample{{floats({3, 5})}} : Sample{{}, {{"shape", Shape{3, 5}}}};
    random(is_like ? "RandomNormalLike" : "RandomNormal", fmt::format("Draws from a normal distribution, {}.", shaped),
           is_like ? "input trip?" : "input? trip?")
        .attributes({attr::integers("shape").optional(), attr::number("mean", 0), attr::number("scale", 1)})
        .composite([type](const Inputs& x, const Call& call) {
          return draw(x, call, type(x, call), true, call.number("mean"), call.number("scale"));
        })
        .samples.push_back(sample);
    random(is_like ? "RandomUniformLike" : "RandomUniform",
           fmt::format("Draws from a uniform distribution, {}.", shaped), is_like ? "input trip?" : "input? trip?")
        .attributes({attr::integers("shape").optional(), attr::number("low", 0), attr::number("high", 1)})
        .composite([type](const Inputs& x, const Call& call) {
          return draw(x, call, type(x, call), false, call.number("low"), call.number("high"));
        })
        .samples.push_back(sample);
  }
  random("Bernoulli", "Draws 1 with each given probability, and else 0.", "input trip?")
      .composite(
          [type](const Inputs& x, const Call& call) { return cast(uniform_below(x, call, x[0]), type(x, call).dtype); })
      .sample({floats({3, 5}, 0, 1)});
  random("Multinomial", "Draws classes by the logits in each row.", "input trip?")
      .attributes({attr::integer("sample_size", 1)})
      .composite(multinomial)
      .sample({floats({3, 5})}, {{"sample_size", 4}});
  random("Dropout", "In training, zeroes a random share of the elements and scales the rest up.",
         "data ratio? training_mode? trip?")
      .attributes(
          {attr::number("ratio", 0.5), attr::flag("training_mode").or_input(2), attr::integer("opset", kNewestOpset)})
      .composite([](const Inputs& x, const Call& call) { return apply_dropout(x, draw_dropout(x, call), call); })
      .masks({draw_dropout, apply_dropout})
      .sample({floats({3, 5})}, {{"training_mode", true}});
  declare(registry, "(draw on trip)", "Draws with a seed, differently on each trip of a loop.", "trip",
          {attr::integers("shape"), attr::dtype("dtype"), attr::integer("seed"), attr::flag("is_normal"),
           attr::number("start"), attr::number("scale")})
      .behaves(Behaviour::Random)
      .expression(draw_on_trip)
      .sample({int64s({}, 0, 9)},
              {{"shape", Shape{3, 5}}, {"dtype", DType::Float32}, {"seed", 7}, {"start", 0}, {"scale", 1}});
}

}  // namespace

void declare_generators(Registry& registry) {
  declare_cosine_windows(registry);
  declare_random(registry);
  declare(registry, "ConstantOfShape", "An array of a given shape that holds one value.", "input",
          {attr::integers("shape").or_input(0), attr::number("value", 0), attr::dtype("value_dtype", DType::Float32)})
      .composite([](const Inputs& x, const Call& call) {
        return full(x.builder, {call.dtype("value_dtype"), call.sizes("shape")}, call.scalar("value"));
      })
      .sample({all_equal({2}, 3)}, {{"shape", Shape{3, 3}}, {"value", 1.5}});
  declare(registry, "Range", "The numbers from start up to limit, in steps of delta.", "start limit delta",
          {attr::number("start").or_input(0), attr::number("limit").or_input(1), attr::number("delta").or_input(2),
           attr::dtype("stash_type").optional()})
      .composite(range)
      .sample({all_equal({}, 1), all_equal({}, 9), all_equal({}, 2)}, {{"start", 1}, {"limit", 9}, {"delta", 2}});
  declare(registry, "EyeLike", "A matrix of the input's shape, with ones on diagonal k.", "input",
          {attr::integer("k", 0), attr::dtype("dtype").optional()})
      .composite(eye_like)
      .sample({floats({3, 5})}, {{"k", 1}});
}

}  // namespace ndg::core::onnx
