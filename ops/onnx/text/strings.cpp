// ONNX's ops that join, split, match and normalise strings.
#include <utf8proc.h>
#include <unordered_set>

#include "ops/onnx/text/regex.h"
#include "ops/onnx/text/text.h"

namespace ndg::core::onnx {
namespace {

constexpr Device kHost = Device::cpu();

// Returns the code point that the text starts with, and its length in bytes.
std::pair<utf8proc_int32_t, size_t> first_character(std::string_view text) {
  utf8proc_int32_t point = 0;
  const utf8proc_ssize_t length =
      utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &point);
  require(length > 0, "expected UTF-8, got the byte {:#x}", static_cast<unsigned char>(text.front()));
  return {point, length};
}

std::string with_case(std::string_view text, utf8proc_int32_t (*change)(utf8proc_int32_t)) {
  std::string changed;
  while (!text.empty()) {
    const auto [point, length] = first_character(text);
    std::array<utf8proc_uint8_t, 4> bytes{};
    changed.append(bytes.begin(), bytes.begin() + utf8proc_encode_char(change(point), bytes.data()));
    text.remove_prefix(length);
  }
  return changed;
}

// If every string is a stop word, one empty string is left.
void normalize(const Operands& on, const Call& call) {
  const size_t action = call.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  const auto folded = [&](const std::string& text) {
    return call.flag("is_case_sensitive") ? text : with_case(text, utf8proc_tolower);
  };
  std::unordered_set<std::string> stop_words;
  for (const std::string& word : texts_in(call, "stopwords")) stop_words.insert(folded(word));
  std::vector<std::string> kept;
  for (const std::string& text : Texts(on, call, 0)) {
    if (stop_words.empty() || !stop_words.contains(folded(text)))
      kept.push_back(action == 0 ? text : with_case(text, action == 1 ? utf8proc_tolower : utf8proc_toupper));
  }
  Shape shape = on.inputs[0].shape;
  if (!stop_words.empty()) {
    require(shape.size() == 1 || (shape.size() == 2 && shape[0] == 1),
            "input 'X': expected a vector or one row, got the shape {}", shape);
    kept.resize(std::max<size_t>(kept.size(), 1));
    shape.back() = std::ssize(kept);
  }
  std::ranges::move(kept, on.allocate(DType::Utf8, shape).as<std::string>());
}

// With no delimiter, runs of white space separate the pieces, and none is empty.
Pieces split_text(std::string_view text, std::string_view delimiter, int64_t most_cuts) {
  constexpr std::string_view kSpaces = " \t\n\v\f\r";
  Pieces pieces;
  if (delimiter.empty()) text = text.substr(0, text.find_last_not_of(kSpaces) + 1);
  while (!text.empty() || !pieces.empty()) {
    if (delimiter.empty()) text.remove_prefix(text.find_first_not_of(kSpaces));
    const size_t end = std::ssize(pieces) == most_cuts ? std::string_view::npos
                       : delimiter.empty()             ? text.find_first_of(kSpaces)
                                                       : text.find(delimiter);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) break;
    text.remove_prefix(end + delimiter.size());
  }
  return pieces;
}

void split(const Operands& on, const Call& call) {
  const Texts texts(on, call, 0);
  std::vector<Pieces> rows;
  for (const std::string& text : texts)
    rows.push_back(split_text(text, call.text("delimiter"), call.integer("maxsplit")));
  write_padded(on, on.inputs[0].shape, rows, "");
  std::ranges::transform(rows, on.allocate(DType::Int64, on.inputs[0].shape).as<int64_t>(), std::ranges::ssize);
}

void concatenate(const Operands& on, const Call& call) {
  Operands both = on;
  for (View& input : both.inputs) input = input.broadcast_to(on.outputs[0].shape);
  std::ranges::transform(Texts(both, call, 0), Texts(both, call, 1), on.outputs[0].as<std::string>(), std::plus());
}

void match(const Operands& on, const Call& call) {
  Regex regex(call.text("pattern"));
  std::ranges::transform(Texts(on, call, 0), on.outputs[0].as<bool>(), [&](const std::string& text) {
    characters_of(text);
    return regex.matches_whole(text);
  });
}

View checked_texts(const Operands& on, const Call& call, size_t input) {
  require(on.inputs[input].dtype == DType::Utf8, "{}: expected utf8, got {}", call.input_name(input),
          on.inputs[input].dtype);
  return on.inputs[input];
}

}  // namespace

Texts::Texts(const Operands& on, const Call& call, size_t input)
    : dense_(kHost, checked_texts(on, call, input), DType::Utf8) {
  span::operator=(span(dense_.as<std::string>(), dense_.count()));
}

void write_padded(const Operands& on, Shape shape, const std::vector<Pieces>& rows, std::string_view padding) {
  int64_t longest = 0;
  for (const Pieces& row : rows) longest = std::max<int64_t>(longest, std::ssize(row));
  shape.push_back(longest);
  auto* next = on.allocate(DType::Utf8, shape).as<std::string>();
  for (const Pieces& row : rows)
    next = std::fill_n(std::ranges::copy(row, next).out, longest - std::ssize(row), padding);
}

Pieces characters_of(std::string_view text) {
  Pieces characters;
  while (!text.empty())
    text.remove_prefix(characters.emplace_back(text.substr(0, first_character(text).second)).size());
  return characters;
}

void declare_text(Registry& registry) {
  for (const auto declare_family : {declare_conversions, declare_lookup, declare_ngrams, declare_tokenizer})
    declare_family(registry);
  const SampleInput words{{6}, 0, 99, DType::Utf8};
  declare(registry, "StringConcat", "Each string of X, followed by that of Y.", "X Y")
      .kernel({.infer =
                   [](const Call& call) {
                     return Types{{DType::Utf8, broadcast(call.input(0).shape, call.input(1).shape)}};
                   },
               .run = concatenate,
               .is_host_work = true})
      .sample({words, words});
  declare(registry, "StringSplit", "The pieces of each string along a new last axis, and their number.", "X",
          {attr::any_text("delimiter", ""), attr::integer("maxsplit", -1)})
      .kernel({.infer = {}, .run = split, .is_host_work = true})
      .sample({words}, {{"delimiter", "1"}});
  declare(registry, "StringNormalizer",
          "The strings that are not stop words, in upper or lower case. The locale is not used.", "X",
          {attr::text("case_change_action", "NONE"), attr::flag("is_case_sensitive"),
           attr::any_text("locale").optional(), list("stopwords")})
      .kernel({.infer = {}, .run = normalize, .is_host_work = true})
      .sample({words}, {{"case_change_action", "UPPER"}, {"stopwords", texts({"1", "2"})}});
  declare(registry, "RegexFullMatch", "Whether the whole of each string matches a regular expression.", "X",
          {attr::any_text("pattern")})
      .kernel({.infer = [](const Call& call) { return Types{{DType::Bool, call.input(0).shape}}; },
               .run = match,
               .is_host_work = true})
      .sample({words}, {{"pattern", ".*[1-4]"}});
}

}  // namespace ndg::core::onnx
