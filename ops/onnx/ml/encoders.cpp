// The ops that prepare features: they scale, fill in, select and encode.
#include "ops/onnx/ml/ml.h"
#include "ops/onnx/text/text.h"

namespace ndg::core::onnx {
namespace {

// Returns one number, or one for each feature.
Var by_features(const Inputs& x, const Call& call, std::string_view name, DType dtype) {
  Var values = cast(constant_of(x.builder, call, name), dtype);
  if (values.size(0) == 1) return reshape(values, {});
  call.expect_rank_from(0, 1);
  require(values.size(0) == x[0].size(-1), "attribute '{}': expected 1 or {} values, got {}", name, x[0].size(-1),
          values.size(0));
  return values;
}

Var scale(const Inputs& x, const Call& call) {
  Var result = cast(x[0], x[0].dtype() == DType::Float64 ? DType::Float64 : DType::Float32);
  if (length_of(call, "offset") > 0) result = result - by_features(x, call, "offset", result.dtype());
  if (length_of(call, "scale") > 0) result = result * by_features(x, call, "scale", result.dtype());
  return cast(result, DType::Float32);
}

Var impute(const Inputs& x, const Call& call) {
  const Scalar missing = call.scalar(is_floating(x[0].dtype()) ? "replaced_value_float" : "replaced_value_int64");
  const Var is_missing =
      std::isnan(missing.to_double()) ? invoke(ops::is_nan, {x[0]}) : with_scalar("equals_scalar", x[0], missing);
  return select(is_missing,
                by_features(x, call, first_given(call, {"imputed_value_floats", "imputed_value_int64s"}), x[0].dtype()),
                x[0]);
}

// MAX divides by the largest element, whatever its sign. A row whose norm is 0 stays as it is.
Var normalize(const Inputs& x, const Call& call) {
  constexpr std::array kNorms = {"reduce_max", "reduce_norm1", "reduce_norm2"};
  const Var rows = cast(x[0], DType::Float32);
  const Var norms = reduce(kNorms.at(call.choice("norm", {"MAX", "L1", "L2"})), rows, {-1}, true);
  return rows / select(with_scalar("equals_scalar", norms, 0), number_like(norms, 1), norms);
}

Var extract_features(const Inputs& x, const Call& call) {
  call.expect_rank_from(0, 1);
  return take(x[0].rank() == 1 ? expand(x[0], 0) : x[0], flat(x[1]), -1);
}

Var join_features(const Inputs& x, const Call& call) {
  const Dims& widths = call.sizes("inputdimensions");
  require(widths.size() == x.all.size(), "attribute 'inputdimensions': expected {} sizes, got {}", x.all.size(),
          widths);
  Vars parts;
  for (size_t i = 0; i < widths.size(); ++i) {
    call.expect_rank_from(i, 1);
    const Var rows =
        cast(x[i].rank() == 1 ? expand(x[i], 0) : with_axes_merged(x[i], 1, x[i].rank() - 1), DType::Float32);
    parts.push_back(pad_axis(rows, 1, 0, widths[i] - rows.size(1)));
  }
  return concat(parts, 1);
}

// A float is cut toward zero, and NaN is in no category.
Var one_hot(const Inputs& x, const Call& call) {
  const Var column = expand(x[0], -1);
  const Var is_hot = x[0].dtype() == DType::Utf8
                         ? invoke("equals", {look_up(column, call, first_given(call, {"cats_strings"}), true),
                                             count_to(x.builder, length_of(call, "cats_strings"))})
                         : compute("category", {column, constant_of(x.builder, call, "cats_int64s")},
                                   [](Terms& t) { return (cast(t[0], DType::Int64) == t[1]) & (t[0] == t[0]); });
  const Var result = cast(is_hot, DType::Float32);
  return call.flag("zeros")
             ? result
             : only_if(result, reduce("any", is_hot, {-1}), "input 'X' has a value that is in no category");
}

Var default_for(const Inputs& x, const Call& call, DType dtype) {
  if (call.op().has_attribute("default_tensor") && call.has("default_tensor"))
    return reshape(cast(constant_of(x.builder, call, "default_tensor"), dtype), {1});
  if (dtype == DType::Utf8) return x.builder.constant(texts({call.text("default_string")}));
  return full(x.builder, {dtype, {1}}, call.scalar(is_floating(dtype) ? "default_float" : "default_int64"));
}

// The default comes last, where the index -1 finds it.
Var translated(const Inputs& x, const Call& call, const Var& indices, const Var& values) {
  return take(concat({values, default_for(x, call, values.dtype())}, 0), indices, 0);
}

Var translate(const Inputs& x, const Call& call, std::string_view keys, std::string_view values, bool last_wins,
              bool matches_nan) {
  require(length_of(call, keys) == length_of(call, values), "attribute '{}': expected {} values, as '{}' has, got {}",
          values, length_of(call, keys), keys, length_of(call, values));
  return translated(x, call, look_up(x[0], call, keys, last_wins, matches_nan), constant_of(x.builder, call, values));
}

// In version 1 a class's number is its position.
Var number_classes(const Inputs& x, const Call& call) {
  const int64_t count = length_of(call, "classes_strings");
  if (x[0].dtype() == DType::Utf8)
    return translated(x, call, look_up(x[0], call, "classes_strings", true), count_to(x.builder, count));
  const Var indices = compute("class", {x[0], size_value(x.builder, count)},
                              [](Terms& t) { return select((t[0] >= 0) & (t[0] < t[1]), t[0], -1); });
  return translated(x, call, indices, constant_of(x.builder, call, "classes_strings"));
}

Var encode_labels(const Inputs& x, const Call& call) {
  if (call.has("classes_strings")) return number_classes(x, call);
  return translate(x, call, first_given(call, {"keys_tensor", "keys_strings", "keys_int64s", "keys_floats"}),
                   first_given(call, {"values_tensor", "values_strings", "values_int64s", "values_floats"}), false,
                   call.integer("opset") >= 4);
}

Var map_categories(const Inputs& x, const Call& call) {
  const bool takes_text = x[0].dtype() == DType::Utf8;
  return translate(x, call, first_given(call, {takes_text ? "cats_strings" : "cats_int64s"}),
                   takes_text ? "cats_int64s" : "cats_strings", true, false);
}

}  // namespace

void declare_encoders(Registry& registry) {
  const SampleInput rows{{5, 2}, -2, 2, DType::Float32};
  declare(registry, "ai.onnx.ml.Scaler", "(X - offset) scale.", "X", {list("offset"), list("scale")})
      .composite(scale)
      .sample({rows}, {{"offset", std::vector{1.0, -1.0}}, {"scale", std::vector{0.5, 2.0}}});
  declare(registry, "ai.onnx.ml.Imputer",
          "X, with each feature's own value in place of the one that marks it as missing.", "X",
          {list("imputed_value_floats"), list("imputed_value_int64s"), attr::number("replaced_value_float", 0),
           attr::integer("replaced_value_int64", 0)})
      .composite(impute)
      .sample({int64s({5, 2}, 0, 3)}, {{"imputed_value_int64s", Axes{7, 8}}});
  declare(registry, "ai.onnx.ml.Normalizer", "Each row, divided by its max or its L1 or L2 norm.", "X",
          {attr::text("norm", "MAX")})
      .composite(normalize)
      .sample({rows}, {{"norm", "L2"}});
  declare(registry, "ai.onnx.ml.Binarizer", "1 above a threshold, and 0 elsewhere.", "X",
          {attr::number("threshold", 0)})
      .composite([](const Inputs& x, const Call& call) {
        return cast(with_scalar("greaterthan_scalar", x[0], call.scalar("threshold")), x[0].dtype());
      })
      .sample({rows});
  declare(registry, "ai.onnx.ml.ArrayFeatureExtractor", "The features at some indices along the last axis.", "X Y")
      .composite(extract_features)
      .sample({floats({3, 5}), int64s({2}, 0, 5)});
  declare(registry, "ai.onnx.ml.FeatureVectorizer",
          "The inputs side by side as float32, each cut or padded to its stated width.", "X...",
          {attr::integers("inputdimensions")})
      .composite(join_features)
      .sample({rows, rows}, {{"inputdimensions", Axes{2, 2}}});
  declare(registry, "ai.onnx.ml.OneHotEncoder", "1 at each element's category along a new last axis, and 0 elsewhere.",
          "X", {list("cats_int64s"), list("cats_strings"), attr::flag("zeros", true)})
      .composite(one_hot)
      .sample({int64s({3, 5}, 0, 4)}, {{"cats_int64s", Axes{3, 1, 0}}});

  const std::initializer_list<AttributeSpec> defaults = {attr::integer("default_int64", -1),
                                                         attr::any_text("default_string", "_Unused")};
  declare(registry, "ai.onnx.ml.CategoryMapper", "The integer of each string, or the string of each integer.", "X",
          defaults)
      .attributes({list("cats_int64s"), list("cats_strings")})
      .composite(map_categories)
      .sample({int64s({3, 5}, 0, 4)}, {{"cats_int64s", Axes{3, 1}}, {"cats_strings", texts({"three", "one"})}});
  declare(registry, "ai.onnx.ml.LabelEncoder", "The value of each element's key, or a default.", "X", defaults)
      .attributes({list("keys_floats"), list("keys_int64s"), list("keys_strings"), list("keys_tensor"),
                   list("values_floats"), list("values_int64s"), list("values_strings"), list("values_tensor"),
                   list("classes_strings"), list("default_tensor"), attr::number("default_float", -0.0),
                   attr::integer("opset", 4)})
      .composite(encode_labels)
      .sample({int64s({3, 5}, 0, 4)}, {{"keys_int64s", Axes{3, 1}}, {"values_floats", std::vector{0.5, 2.0}}});
}

}  // namespace ndg::core::onnx
