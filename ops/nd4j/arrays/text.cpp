// Splitting text, and the dense form of the sparse array that results.
#include "libnd4j/text.h"
#include "loops/loops.h"
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

constexpr Device kHost = Device::cpu();

// Returns the pieces between the delimiters of each string, in C order.
std::vector<std::vector<std::string>> split_all(const Operands& on, const Call& call) {
  require(on.inputs[1].count() == 1 && !on.inputs[1].as<std::string>()->empty(),
          "input 'delimiter': expected one string that is not empty, got {}", call.input(1));
  const std::string& delimiter = *on.inputs[1].as<std::string>();
  const DenseInput strings(kHost, on.inputs[0], DType::Utf8);
  std::vector<std::vector<std::string>> all;
  for (const std::string& text : std::span(strings.as<std::string>(), strings.count())) {
    const std::vector<std::string_view> pieces = split(text, delimiter);
    all.emplace_back(pieces.begin(), pieces.end());
  }
  return all;
}

void split_strings(const Operands& on, const Call& call, bool gives_coordinates) {
  const std::vector<std::vector<std::string>> all = split_all(on, call);
  const View& source = on.inputs[0];
  const Strides strides = c_strides(source.shape);
  std::vector<int64_t> coordinates;
  std::vector<std::string> pieces;
  for (int64_t position = 0; position < std::ssize(all); ++position) {
    for (int64_t number = 0; const std::string& piece : all[position]) {
      for (int axis = 0; axis < source.rank(); ++axis)
        coordinates.push_back(position / strides[axis] % source.shape[axis]);
      coordinates.push_back(number++);
      pieces.push_back(piece);
    }
  }
  if (gives_coordinates)
    std::ranges::copy(coordinates, on.allocate(DType::Int64, {std::ssize(coordinates)}).as<int64_t>());
  std::ranges::move(pieces, on.allocate(DType::Utf8, {std::ssize(pieces)}).as<std::string>());
}

// Text cannot be put, so each element is looked up among the values, before which stands the default.
Var sparse_to_dense(const Inputs& x, const Call& call) {
  const Dims& shape = call.sizes("shape");
  const Var values = flat(x[1]);
  const Var coordinates = reshape(x[0], {values.size(0), std::ssize(shape)});
  const Var sources = invoke(
      "put_nd", {full(x.builder, {DType::Int64, shape}, 0), coordinates, count_to(x.builder, values.size(0)) + 1});
  const bool is_text = values.dtype() == DType::Utf8;
  require(!x[2] || (x[2].dtype() == DType::Utf8) == is_text, "input 'default': expected {}, got {}", values.dtype(),
          x[2].dtype());
  const Var other = x[2] ? x[2] : is_text ? x.builder.constant(NDArray(DType::Utf8, {})) : number_like(values, 0);
  return take(concat({reshape(cast(other, values.dtype()), {1}), values}, 0), sources, 0);
}

}  // namespace

void declare_nd4j_text(Registry& registry) {
  const auto declare_split = [&](const char* name, const char* doc, bool gives_coordinates) {
    registry.declare(name, doc)
        .inputs({{"x", TypeSet::Text}, {"delimiter", TypeSet::Text}})
        .kernel({.infer = {},
                 .run = [=](const Operands& on, const Call& call) { split_strings(on, call, gives_coordinates); },
                 .is_host_work = true})
        .sample({SampleInput{{3, 2}, 0, 3, DType::Utf8}, SampleInput{{}, 0, 3, DType::Utf8}});
  };
  declare_split("split_string", "The pieces between the delimiters of all the strings, in order. A piece may be empty.",
                false);
  declare_split("compat_string_split",
                "The coordinates of each piece of split_string, one after another, and the pieces. The last coordinate "
                "is its index in its string.",
                true);

  registry
      .declare("compat_sparse_to_dense",
               "An array of some shape, with values at their coordinates, and elsewhere a default, 0 or empty text.")
      .inputs({{"coordinates", TypeSet::Integer}, {"values", TypeSet::Any}, optional("default", TypeSet::Any)})
      .attributes({attr::integers("shape").or_input(1)})
      .composite(sparse_to_dense)
      .sample({SampleInput{{4, 2}, 0, 3, DType::Int64}, SampleInput{{4}}, SampleInput{{}}}, {{"shape", Axes{3, 5}}});
}

}  // namespace ndg::core
