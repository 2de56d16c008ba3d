// ONNX Runtime's Tokenizer and MurmurHash3, with which skl2onnx writes scikit-learn's vectorisers and hashers.
#include <bit>
#include <cstring>
#include <deque>

#include "ops/onnx/text/regex.h"
#include "ops/onnx/text/text.h"

namespace ndg::core::onnx {
namespace {

class Tokenizer {
 public:
  explicit Tokenizer(const Call& call) : shortest_(call.integer("mincharnum")), matches_tokens_(call.has("tokenexp")) {
    require(matches_tokens_ != (length_of(call, "separators") > 0),
            "expected either the attribute 'tokenexp' or 'separators'");
    const std::span<const std::string> patterns =
        matches_tokens_ ? std::span(&call.text("tokenexp"), 1) : texts_in(call, "separators");
    const bool takes_characters = patterns.size() == 1 && patterns[0] == (matches_tokens_ ? "." : "");
    for (const std::string& pattern : takes_characters ? patterns.first(0) : patterns) patterns_.emplace_back(pattern);
  }

  Pieces operator()(std::string_view text) {
    Pieces tokens = characters_of(text);
    if (patterns_.empty()) return tokens;
    tokens = {text};
    for (Regex& pattern : patterns_) {
      for (const std::string_view whole : std::exchange(tokens, {}))
        matches_tokens_ ? add_matches(whole, pattern, tokens) : add_gaps(whole, pattern, tokens);
    }
    return tokens;
  }

 private:
  bool is_long_enough(std::string_view token) const {
    return !token.empty() && (shortest_ <= 1 || std::ssize(characters_of(token)) >= shortest_);
  }

  // After a match that is too short, the search goes on from its second character.
  void add_matches(std::string_view text, Regex& pattern, Pieces& tokens) const {
    size_t from = 0;
    while (const std::optional<std::string_view> match = pattern.find(text, from)) {
      const std::string_view passed =
          is_long_enough(*match) ? tokens.emplace_back(*match) : characters_of(*match).front();
      from = passed.end() - text.begin();
    }
  }

  void add_gaps(std::string_view text, Regex& separator, Pieces& tokens) const {
    for (size_t from = 0; from < text.size();) {
      const std::string_view match = separator.find(text, from).value_or(text.substr(text.size()));
      if (const std::string_view gap(text.begin() + from, match.begin()); is_long_enough(gap)) tokens.push_back(gap);
      from = match.end() - text.begin();
    }
  }

  int64_t shortest_;
  bool matches_tokens_;
  std::deque<Regex> patterns_;
};

// The marks are ASCII's start and end of text. They are left out if no string has a token.
void tokenize(const Operands& on, const Call& call) {
  const Texts texts(on, call, 0);
  Tokenizer tokenizer(call);
  std::vector<Pieces> rows;
  std::ranges::transform(texts, std::back_inserter(rows), std::ref(tokenizer));
  if (call.flag("mark") && !std::ranges::all_of(rows, &Pieces::empty)) {
    for (Pieces& row : rows) {
      row.insert(row.begin(), "\x02");
      row.emplace_back("\x03");
    }
  }
  write_padded(on, on.inputs[0].shape, rows, call.text("pad_value"));
}

// This is Appleby's MurmurHash3 for x86, of 32 bits.
uint32_t murmur_hash(std::string_view bytes, uint32_t hash) {
  for (size_t at = 0; at < bytes.size(); at += 4) {
    uint32_t word = 0;
    std::memcpy(&word, &bytes[at], std::min<size_t>(4, bytes.size() - at));
    hash ^= std::rotl(word * 0xCC9E2D51, 15) * 0x1B873593;
    if (at + 4 <= bytes.size()) hash = std::rotl(hash, 13) * 5 + 0xE6546B64;
  }
  hash ^= bytes.size();
  hash = (hash ^ hash >> 16) * 0x85EBCA6B;
  hash = (hash ^ hash >> 13) * 0xC2B2AE35;
  return hash ^ hash >> 16;
}

void hash_all(const Operands& on, const Call& call) {
  const DenseInput dense(Device::cpu(), on.inputs[0], on.inputs[0].dtype);
  const int64_t width = size_of(dense.dtype);
  const auto seed = static_cast<uint32_t>(call.integer("seed"));
  for (int64_t i = 0; i < dense.count(); ++i) {
    on.outputs[0].as<uint32_t>()[i] = murmur_hash(
        dense.dtype == DType::Utf8 ? dense.as<std::string>()[i] : std::string_view(dense.as<char>() + i * width, width),
        seed);
  }
}

}  // namespace

void declare_tokenizer(Registry& registry) {
  declare(registry, "com.microsoft.Tokenizer",
          "The tokens of each string along a new last axis: the matches of a pattern, or the gaps between others.", "X",
          {attr::flag("mark"), attr::integer("mincharnum", 1), attr::any_text("pad_value", ""),
           attr::any_text("tokenexp").optional(), list("separators")})
      .kernel({.infer = {}, .run = tokenize, .is_host_work = true})
      .sample({SampleInput{{6}, 0, 999, DType::Utf8}}, {{"tokenexp", "[0-4]+"}, {"pad_value", "#"}});
  declare(registry, "com.microsoft.MurmurHash3", "A hash of 32 bits of each string, or of each number's bytes.", "X",
          {attr::flag("positive", true), attr::integer("seed", 0)})
      .kernel({.infer =
                   [](const Call& call) {
                     return Types{{call.flag("positive") ? DType::UInt32 : DType::Int32, call.input(0).shape}};
                   },
               .run = hash_all,
               .is_host_work = true})
      .sample({int64s({3, 5}, -9, 9)});
}

}  // namespace ndg::core::onnx
