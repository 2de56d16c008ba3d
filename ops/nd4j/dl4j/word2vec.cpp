// One round of word2vec training, as DL4J calls it. Each example sees the updates of those before it, so it is host
// work.
#include "libnd4j/interruption.h"
#include "loops/loops.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

constexpr Device kHost = Device::cpu();
constexpr double kExpRange = 6;

// Holds the positions of the inputs. Those from `syn0` on are in one order in both ops.
struct Layout {
  size_t indices;
  size_t syn0;
  size_t inference;

  size_t codes() const { return indices + 1; }
  size_t syn1() const { return syn0 + 1; }
  size_t syn1_negative() const { return syn0 + 2; }
  size_t exp_table() const { return syn0 + 3; }
  size_t negative_table() const { return syn0 + 4; }
  size_t rates() const { return syn0 + 5; }
  size_t seeds() const { return syn0 + 6; }
};
constexpr Layout kSkipGram = {.indices = 2, .syn0 = 4, .inference = 11};
constexpr Layout kBagOfWords = {.indices = 3, .syn0 = 5, .inference = 14};

// A round works in place on the outputs, which start as copies of the inputs.
template <typename T>
class Round {
 public:
  Round(const Operands& on, const Call& call, const Layout& layout) : on_(on), call_(call), layout_(layout) {
    call.expect_rank(layout.syn0, 2);
    width_ = on.inputs[layout.syn0].shape[1];
    const DType dtype = on.inputs[layout.syn0].dtype;
    for (const size_t table : {layout.syn1(), layout.syn1_negative(), layout.inference}) {
      require(on.inputs[table].count() == 0 || (on.inputs[table].dtype == dtype && on.inputs[table].rank() > 0 &&
                                                on.inputs[table].shape.back() == width_),
              "{}: expected {} rows of {}, got {}", call.input_name(table), dtype, width_, call.input(table));
    }
    examples_ = std::max(on.inputs[0].count(), on.inputs[1].count());
    require(call.integer("negatives") <= kMaxNegatives, "attribute 'negatives': expected at most {}, got {}",
            kMaxNegatives, call.size("negatives"));
  }

  void skip_gram() {
    for (int64_t example = 0; example < examples_; ++example) {
      T* const word = is_inferring() ? row(layout_.inference, 0) : row(layout_.syn0, integer(0, example));
      add(word, errors_of(word, example), 1);
    }
  }

  void bag_of_words() {
    enum { Context = 2, Labels = 12, Locked = 13 };
    const int64_t length = per_example(Context);
    for (int64_t example = 0; example < examples_; ++example) {
      std::vector<T> mean(width_);
      std::vector<int64_t> positions;
      for (int64_t position = 0; position < length; ++position) {
        if (integer(Context, example * length + position) >= 0) positions.push_back(position);
      }
      const auto word_at = [&](int64_t position) {
        return row(layout_.syn0, integer(Context, example * length + position));
      };
      const T share = T{1} / static_cast<T>(std::max<size_t>(positions.size() + (is_inferring() ? 1 : 0), 1));
      for (const int64_t position : positions)
        add(mean.data(), {word_at(position), static_cast<size_t>(width_)}, share);
      if (is_inferring()) add(mean.data(), {row(layout_.inference, 0), static_cast<size_t>(width_)}, share);
      const std::vector<T> errors = errors_of(mean.data(), example);
      if (is_inferring()) {
        add(row(layout_.inference, 0), errors, 1);
        continue;
      }
      const int64_t first = call_.flag("train_words") ? 0 : length - (has(Labels) ? integer(Labels, example) : 0);
      for (const int64_t position : positions) {
        if (position >= first && !(has(Locked) && integer(Locked, example * length + position) == 1))
          add(word_at(position), errors, 1);
      }
    }
  }

 private:
  static constexpr int64_t kMaxNegatives = 1 << 16;

  bool has(size_t input) const { return on_.inputs[input].count() > 0; }
  bool is_inferring() const { return has(layout_.inference); }
  int64_t per_example(size_t input) const { return on_.inputs[input].count() / std::max<int64_t>(examples_, 1); }

  template <typename Element>
  Element element(size_t input, int64_t index, DType dtype) {
    if (!staged_[input]) staged_[input].emplace(kHost, on_.inputs[input], dtype);
    require(index < staged_[input]->count(), "{}: expected more than {} elements", call_.input_name(input), index);
    return staged_[input]->template as<Element>()[index];
  }
  int64_t integer(size_t input, int64_t index) { return element<int64_t>(input, index, DType::Int64); }
  double number(size_t input, int64_t index) { return element<double>(input, index, DType::Float64); }

  T* row(size_t table, int64_t index) const {
    const int64_t rows = on_.outputs[table].count() / std::max<int64_t>(width_, 1);
    require(index >= 0 && index < rows, "{}: it has {} rows, and none at {}", call_.input_name(table), rows, index);
    return on_.outputs[table].template as<T>() + index * width_;
  }

  static void add(T* to, std::span<const T> from, T scale) {
    for (size_t i = 0; i < from.size(); ++i) to[i] += scale * from[i];
  }

  // Takes one step of logistic regression. Beyond the table of the sigmoid, only a sampled word still learns.
  void learn(const T* word, T* weights, double label, bool saturates, int64_t example, std::vector<T>& errors) {
    T product = 0;
    for (int64_t i = 0; i < width_; ++i) product += word[i] * weights[i];
    const auto entries = static_cast<double>(on_.inputs[layout_.exp_table()].count());
    const double position = (product + kExpRange) * (entries / kExpRange / 2);
    const bool is_in_table = position >= 0 && position < entries;
    if (!is_in_table && !saturates) return;
    const double chance = is_in_table   ? number(layout_.exp_table(), static_cast<int64_t>(position))
                          : product > 0 ? 1
                                        : 0;
    const auto step = static_cast<T>((label - chance) * number(layout_.rates(), example));
    add(errors.data(), {weights, static_cast<size_t>(width_)}, step);
    if (!is_inferring()) add(weights, {word, static_cast<size_t>(width_)}, step);
  }

  // Learns by hierarchical softmax along the path through the Huffman tree, and then by negative sampling.
  std::vector<T> errors_of(const T* word, int64_t example) {
    held_limits().check();
    std::vector<T> errors(width_);
    const int64_t depth = per_example(layout_.codes());
    for (int64_t i = example * depth; i < (example + 1) * depth; ++i) {
      if (integer(layout_.indices, i) < 0 || integer(layout_.codes(), i) < 0) continue;
      learn(word, row(layout_.syn1(), integer(layout_.indices, i)), integer(layout_.codes(), i) == 0 ? 1 : 0, false,
            example, errors);
    }
    if (call_.integer("negatives") <= 0) return errors;
    const int64_t positive = integer(1, example);
    const int64_t vocabulary = on_.inputs[layout_.syn0].shape[0];
    learn(word, row(layout_.syn1_negative(), positive), 1, true, example, errors);
    auto state = static_cast<uint64_t>(integer(layout_.seeds(), example));
    for (int64_t round = call_.integer("negatives"); round > 0; --round) {
      state = state * 25214903917 + 11;
      const int64_t entries = std::max<int64_t>(on_.inputs[layout_.negative_table()].count(), 1);
      int64_t other = integer(layout_.negative_table(), std::abs((static_cast<int64_t>(state) >> 16) % entries));
      if (other < 0 || other >= vocabulary)
        other = static_cast<int64_t>(state % std::max<int64_t>(vocabulary - 1, 1)) + 1;
      if (other != positive) learn(word, row(layout_.syn1_negative(), other), 0, true, example, errors);
    }
    return errors;
  }

  const Operands& on_;
  const Call& call_;
  Layout layout_;
  int64_t width_ = 0;
  int64_t examples_ = 0;
  std::array<std::optional<DenseInput>, kBagOfWords.inference + 1> staged_;
};

KernelBody training_kernel(const Layout& layout) {
  const auto infer = [layout](const Call& call) {
    const DType dtype = call.input(layout.syn0).dtype;
    require(dtype == DType::Float32 || dtype == DType::Float64, "input 'syn0': expected float32 or float64, got {}",
            dtype);
    Types types;
    for (size_t i = 0; i < call.input_count(); ++i) types.push_back(call.input(i));
    return types;
  };
  const auto run = [layout](const Operands& on, const Call& call) {
    for (size_t i = 0; i < on.inputs.size(); ++i) {
      if (on.inputs[i].data != on.outputs[i].data) copy(kHost, on.inputs[i], on.outputs[i]);
    }
    const auto train = [&](auto&& round) { layout.syn0 == kSkipGram.syn0 ? round.skip_gram() : round.bag_of_words(); };
    on.inputs[layout.syn0].dtype == DType::Float32 ? train(Round<float>(on, call, layout))
                                                   : train(Round<double>(on, call, layout));
  };
  return {.infer = infer, .run = run, .is_host_work = true, .may_run_in_place = true};
}

}  // namespace

void declare_nd4j_word2vec(Registry& registry) {
  const auto integers = [](const Shape& shape, double limit) { return SampleInput{shape, 0, limit, DType::Int32}; };
  const auto reals = [](const Shape& shape) { return SampleInput{shape, 0, 0.5, DType::Float32}; };
  const SampleInput words = integers({3}, 7);
  const SampleInput table = reals({7, 12});
  registry
      .declare("skipgram",
               "All its inputs, after a round of skip-gram training of each target by a path of indices and codes, and "
               "by some negatives against a positive word. An input that is not used is empty. With an inference "
               "vector, that alone is trained, in the target's place.")
      .inputs({"targets", "positives", "indices", "codes", "syn0", "syn1", "syn1_negative", "exp_table",
               "negative_table", "rates", "seeds", "inference_vector"})
      .attributes({attr::integer("negatives", 0).iarg(1)})
      .kernel(training_kernel(kSkipGram))
      .sample({words, words, integers({3, 2}, 7), integers({3, 2}, 2), table, table, table, reals({20}),
               integers({9}, 7), reals({3}), words, reals({0})},
              {{"negatives", 2}});
  registry
      .declare(
          "cbow",
          "skipgram, for the mean of each context, in which a negative word is none. A locked word is not trained, "
          "and unless train_words only the last labels of a context are.")
      .inputs({"targets", "positives", "contexts", "indices", "codes", "syn0", "syn1", "syn1_negative", "exp_table",
               "negative_table", "rates", "seeds", "labels", "locked", "inference_vector"})
      .attributes({attr::integer("negatives", 0).iarg(1), attr::flag("train_words", true).barg(0)})
      .kernel(training_kernel(kBagOfWords))
      .sample({words, words, integers({3, 4}, 7), integers({3, 2}, 7), integers({3, 2}, 2), table, table, table,
               reals({20}), integers({9}, 7), reals({3}), words, integers({3}, 2), integers({3, 4}, 2), reals({0})},
              {{"negatives", 2}});
}

}  // namespace ndg::core
