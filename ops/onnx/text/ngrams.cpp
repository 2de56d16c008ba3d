// TfIdfVectorizer, which counts n-grams and skip-grams by walking a trie from each token.
#include <unordered_map>

#include "libnd4j/interruption.h"
#include "ops/onnx/text/text.h"

namespace ndg::core::onnx {
namespace {

// A token is the first position at which the pool has it. Node 0 is the root.
class Trie {
 public:
  explicit Trie(const Call& call)
      : columns_(integers_in(call, "ngram_indexes")), weights_(numbers_in(call, "weights")) {
    std::vector<int64_t> pool;
    for (const std::string& text : texts_in(call, "pool_strings"))
      pool.push_back(texts_.try_emplace(text, pool.size()).first->second);
    if (pool.empty()) {
      for (const int64_t number : integers_in(call, "pool_int64s"))
        pool.push_back(numbers_.try_emplace(number, pool.size()).first->second);
    }
    pool_size_ = std::ssize(pool);
    std::vector<int64_t> starts = integers_in(call, "ngram_counts");
    starts.push_back(pool_size_);
    int64_t ngrams = 0;
    for (int64_t length = 1; length < std::ssize(starts); ++length) {
      const int64_t begin = starts[length - 1];
      const int64_t end = starts[length];
      require(begin >= 0 && begin <= end && end <= pool_size_ && (end - begin) % length == 0,
              "attribute 'ngram_counts': the part of the pool from {} to {} is not made of {}-grams", begin, end,
              length);
      for (int64_t at = begin; at < end; at += length) add(std::span(pool).subspan(at, length), ngrams++);
    }
    require(std::ssize(columns_) == ngrams && ngrams > 0 && std::ranges::min(columns_) >= 0 &&
                std::ranges::max(columns_) < INT32_MAX,
            "attribute 'ngram_indexes': expected a column from 0 to {} for each of {} n-grams, got {} columns",
            INT32_MAX - 1, ngrams, columns_.size());
    require(weights_.empty() || std::ssize(weights_) == ngrams, "attribute 'weights': expected {}, got {}", ngrams,
            weights_.size());
    width_ = std::ranges::max(columns_) + 1;
  }

  int64_t width() const { return width_; }
  int64_t column(int64_t ngram) const { return columns_[ngram]; }
  float weight(int64_t ngram) const { return weights_.empty() ? 1 : static_cast<float>(weights_[ngram]); }

  // An element that the pool lacks is -1.
  std::vector<int64_t> tokens_of(const Operands& on, const Call& call) const {
    const auto translate = [](const auto& known, const auto& elements) {
      std::vector<int64_t> tokens;
      for (const auto& element : elements) {
        const auto found = known.find(element);
        tokens.push_back(found != known.end() ? found->second : -1);
      }
      return tokens;
    };
    if (!texts_.empty()) return translate(texts_, Texts(on, call, 0));
    require(is_integer(on.inputs[0].dtype), "input 'X': expected integers, as the pool has, got {}",
            on.inputs[0].dtype);
    const DenseInput dense(Device::cpu(), on.inputs[0], DType::Int64);
    return translate(numbers_, std::span(dense.as<int64_t>(), dense.count()));
  }

  // Calls found(length, ngram) for each n-gram that the tokens start with, if every `step`th is taken.
  template <typename Found>
  void walk(std::span<const int64_t> tokens, size_t step, const Found& found) const {
    int64_t node = 0;
    for (size_t at = 0; at < tokens.size() && tokens[at] >= 0; at += step) {
      const auto child = children_.find(node * pool_size_ + tokens[at]);
      if (child == children_.end()) return;
      node = child->second;
      if (ngram_at_[node] >= 0) found(static_cast<int64_t>(at / step) + 1, ngram_at_[node]);
    }
  }

 private:
  void add(std::span<const int64_t> tokens, int64_t ngram) {
    int64_t node = 0;
    for (const int64_t token : tokens) {
      node = children_.try_emplace(node * pool_size_ + token, ngram_at_.size()).first->second;
      if (node == std::ssize(ngram_at_)) ngram_at_.push_back(-1);
    }
    ngram_at_[node] = ngram;
  }

  std::vector<int64_t> columns_;
  std::vector<double> weights_;
  std::unordered_map<std::string_view, int64_t> texts_;
  std::unordered_map<int64_t, int64_t> numbers_;
  std::unordered_map<int64_t, int64_t> children_;
  std::vector<int64_t> ngram_at_ = {-1};
  int64_t pool_size_;
  int64_t width_;
};

const Trie& trie_of(const Call& call) {
  return call.shared_array("ngram_indexes").prepared([&] { return Trie(call); });
}

Types vectorized_type(const Call& call) {
  call.expect_rank_from(0, 1);
  require(call.integer("max_skip_count") >= 0, "attribute 'max_skip_count': expected 0 or more, got {}",
          call.size("max_skip_count"));
  Dims shape = call.input(0).shape;
  shape.back() = trie_of(call).width();
  return {{DType::Float32, shape}};
}

void vectorize(const Operands& on, const Call& call) {
  enum : size_t { Counts, Weights };
  const size_t mode = call.choice("mode", {"TF", "IDF", "TFIDF"});
  const Trie& trie = trie_of(call);
  const std::vector<int64_t> tokens = trie.tokens_of(on, call);
  const int64_t length = on.inputs[0].shape.back();
  const int64_t shortest = call.integer("min_gram_length");
  const int64_t longest = call.integer("max_gram_length");
  const int64_t last_step = longest > 1 ? std::min(call.integer("max_skip_count"), length) + 1 : 1;
  fill(Device::cpu(), on.outputs[0], 0);
  for (int64_t start = 0; start < std::ssize(tokens); ++start) {
    held_limits().check();
    float* row = on.outputs[0].as<float>() + start / length * trie.width();
    for (int64_t step = 1; step <= last_step; ++step) {
      trie.walk(std::span(tokens).subspan(start, length - start % length), step, [&](int64_t size, int64_t ngram) {
        // One token has no gaps, so it counts only once.
        if (size < shortest || size > longest || (size == 1 && step > 1)) return;
        float& total = row[trie.column(ngram)];
        total = (mode == Weights ? 0 : total) + (mode == Counts ? 1 : trie.weight(ngram));
      });
    }
  }
}

}  // namespace

void declare_ngrams(Registry& registry) {
  declare(registry, "TfIdfVectorizer", "For each row of tokens, the weighted counts of the n-grams in a pool.", "X",
          {attr::text("mode"), attr::integer("min_gram_length"), attr::integer("max_gram_length"),
           attr::integer("max_skip_count"), attr::array("ngram_counts"), attr::array("ngram_indexes"),
           list("pool_int64s"), list("pool_strings"), list("weights")})
      .kernel({.infer = vectorized_type, .run = vectorize, .is_host_work = true})
      .sample({int64s({3, 12}, 0, 3)}, {{"mode", "TF"},
                                        {"min_gram_length", 1},
                                        {"max_gram_length", 2},
                                        {"max_skip_count", 1},
                                        {"ngram_counts", Axes{0, 2}},
                                        {"ngram_indexes", Axes{0, 1, 2}},
                                        {"pool_int64s", Axes{0, 1, 1, 2}}});
}

}  // namespace ndg::core::onnx
