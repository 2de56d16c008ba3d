// The likeliest labellings of a CTC model's output, by a beam search over prefixes.
#include <cmath>
#include <map>
#include <numeric>

#include "libnd4j/interruption.h"
#include "libnd4j/threads.h"
#include "loops/loops.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

constexpr Device kHost = Device::cpu();
constexpr double kNever = -std::numeric_limits<double>::infinity();

double log_sum(double a, double b) {
  return std::min(a, b) == kNever ? std::max(a, b) : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

// The prefixes form a tree, in which 0 is the empty one.
class Search {
 public:
  struct Beam {
    int64_t prefix;
    double ending_in_blank = kNever;
    double ending_in_label = kNever;

    double total() const { return log_sum(ending_in_blank, ending_in_label); }
  };

  Search(int64_t blank, int64_t width) : blank_(blank), width_(width) {}

  void advance(std::span<const double> scores) {
    // A candidate is named by its prefix's parent and last label, so that it needs no node unless it is kept.
    std::map<Step, Beam> candidates;
    for (const Beam& beam : beams) {
      const Step own = steps_[beam.prefix];
      Beam& same = candidates[own];
      same.ending_in_blank = beam.total() + scores[blank_];
      if (beam.prefix != 0)
        same.ending_in_label = log_sum(same.ending_in_label, beam.ending_in_label + scores[own.second]);
      for (int64_t label = 0; label < std::ssize(scores); ++label) {
        if (label == blank_) continue;
        double& longer = candidates[{beam.prefix, label}].ending_in_label;
        longer = log_sum(longer, (label == own.second ? beam.ending_in_blank : beam.total()) + scores[label]);
      }
    }
    std::vector<std::pair<double, Step>> ranked;
    for (const auto& [step, candidate] : candidates) {
      if (candidate.total() > kNever) ranked.emplace_back(-candidate.total(), step);
    }
    const auto kept = std::min<int64_t>(width_, std::ssize(ranked));
    std::ranges::partial_sort(ranked, ranked.begin() + kept);
    beams.clear();
    for (const auto& [rank, step] : std::span(ranked).first(kept)) {
      const auto [node, is_new] = nodes_.try_emplace(step, std::ssize(steps_));
      if (is_new) steps_.push_back(step);
      beams.emplace_back(candidates.at(step)).prefix = node->second;
    }
  }

  std::vector<int64_t> labels_of(const Beam& beam) const {
    std::vector<int64_t> labels;
    for (int64_t prefix = beam.prefix; prefix != 0; prefix = steps_[prefix].first)
      labels.push_back(steps_[prefix].second);
    return {labels.rbegin(), labels.rend()};
  }

  std::vector<Beam> beams = {{.prefix = 0, .ending_in_blank = 0}};  // The likeliest comes first.

 private:
  using Step = std::pair<int64_t, int64_t>;

  int64_t blank_;
  int64_t width_;
  std::vector<Step> steps_ = {{-1, -1}};
  std::map<Step, int64_t> nodes_ = {{{-1, -1}, 0}};
};

Types result_types(const Call& call) {
  call.expect_rank(0, 3);
  const Type& logits = call.input(0);
  call.expect_shape(1, {logits.size(0)});
  checked_axis(call.integer("blank"), logits.size(2).value(), "blank");
  const Dim& count = call.size("count");
  require(count > 0 && count <= call.size("width"), "attribute 'count': expected 1 to the width of {}, got {}",
          call.size("width"), count);
  return {{DType::Int32, {logits.size(0), count, logits.size(1)}},
          {logits.dtype, {logits.size(0), count}},
          {DType::Int32, {logits.size(0), count}}};
}

void decode(const Operands& on, const Call& call) {
  const DenseInput logits(kHost, on.inputs[0], DType::Float64);
  const DenseInput lengths(kHost, on.inputs[1], DType::Int64);
  const Scratch totals(kHost, DType::Float64, on.outputs[1].shape);
  const int64_t time = logits.shape[1];
  const int64_t classes = logits.shape[2];
  const int64_t count = call.integer("count");
  fill(kHost, totals, kNever);
  for (const size_t output : {0, 2}) fill(kHost, on.outputs[output], 0);
  parallel_for(logits.shape[0], 1, [&](int64_t begin, int64_t end) {
    for (int64_t example = begin; example < end; ++example) {
      const int64_t length = lengths.as<int64_t>()[example];
      require(length >= 0 && length <= time, "input 'lengths': expected 0 to {}, got {}", time, length);
      Search search(checked_axis(call.integer("blank"), classes), call.integer("width"));
      double normalizer = 0;
      for (int64_t step = 0; step < length; ++step) {
        const std::span scores(logits.as<double>() + (example * time + step) * classes, classes);
        held_limits().check();
        search.advance(scores);
        if (call.flag("normalize")) normalizer += std::accumulate(scores.begin(), scores.end(), kNever, log_sum);
      }
      for (int64_t rank = 0; rank < std::min<int64_t>(count, std::ssize(search.beams)); ++rank) {
        const int64_t position = example * count + rank;
        const std::vector<int64_t> labels = search.labels_of(search.beams[rank]);
        std::ranges::copy(labels, on.outputs[0].as<int32_t>() + position * time);
        totals.as<double>()[position] = search.beams[rank].total() - normalizer;
        on.outputs[2].as<int32_t>()[position] = static_cast<int32_t>(labels.size());
      }
    }
  });
  copy(kHost, totals, on.outputs[1]);
}

}  // namespace

void declare_nd4j_ctc_decoding(Registry& registry) {
  registry
      .declare(
          "ctc_beam",
          "The count likeliest labellings of [batch, time, classes] log probabilities, or of logits if normalize, by "
          "a beam search of some width. It gives them padded with 0, their log probabilities and their lengths.")
      .inputs({{"logits", TypeSet::Floating}, {"lengths", TypeSet::Integer}})
      .attributes({attr::integer("blank", -1).iarg(0), attr::integer("width", 25).iarg(1),
                   attr::integer("count", 1).iarg(2), attr::flag("normalize").barg(0)})
      .kernel({.infer = result_types, .run = decode, .is_host_work = true})
      .sample({SampleInput{{3, 6, 5}}, SampleInput{{3}, 2, 7, DType::Int32}}, {{"count", 2}, {"normalize", true}});
}

}  // namespace ndg::core
