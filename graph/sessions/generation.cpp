#include "graph/sessions/generation.h"

#include <cmath>

#include "graph/eager/dispatch.h"
#include "loops/random_state.h"
#include "ops/core/fused/choose_token.h"

namespace ndg::core {
namespace {

using State = StateLayout::State;

// A prompt is read in parts of this many tokens, which bounds the arena and the masks.
constexpr int64_t kMaxChunk = 512;

GenerationOptions checked(GenerationOptions options) {
  require(options.max_tokens >= 0, "max_tokens: expected 0 or more, got {}", options.max_tokens);
  require(options.top_k >= 0, "top_k: expected 1 or more, got {}", options.top_k);
  require(options.top_p > 0 && options.top_p <= 1, "top_p: expected more than 0 and at most 1, got {}", options.top_p);
  const double temperature = options.temperature.value_or(options.top_k > 0 || options.top_p < 1 ? 1 : 0);
  require(temperature >= 0 && std::isfinite(temperature), "temperature: expected a finite number of 0 or more, got {}",
          temperature);
  options.temperature = temperature;
  for (const int64_t token : options.stop) require(token >= 0, "stop: expected token ids of 0 or more, got {}", token);
  return options;
}

uint64_t seed_of(const GenerationOptions& options) {
  if (options.seed || options.temperature == 0) return options.seed.value_or(0);
  const Draw draw = take_draw(1);
  return std::mt19937_64(draw.seed)() ^ draw.counter;
}

}  // namespace

Generation::Generation(std::shared_ptr<Session> session, std::vector<std::vector<int64_t>> prompts,
                       const NamedValues& feeds, const GenerationOptions& options)
    : session_(std::move(session)),
      prompts_(std::move(prompts)),
      options_(checked(options)),
      random_(seed_of(options_)),
      tokens_(prompts_.size()) {
  const Session::Use use(*session_);
  const Stepper& stepper = *session_->stepper_;
  const StateLayout& layout = stepper.layout();
  require(layout.tokens && is_integer(session_->input_info(*layout.tokens).dtype.value_or(DType::Int64)) &&
              stepper.choice(),
          "expected a graph with the input 'input_ids' and an output of logits");
  require(!prompts_.empty(), "prompt: expected one sequence or more, got none");
  const std::vector<int64_t>& unread = session_->progress_.unread;
  for (size_t row = 0; row < prompts_.size(); ++row) {
    require(!prompts_[row].empty() || (row < unread.size() && unread[row] != Session::kNoToken),
            "prompt: expected one token or more, got none");
    for (const int64_t token : prompts_[row])
      require(token >= 0, "prompt: expected token ids of 0 or more, got {}", token);
  }
  feeds_ = session_->admitted(feeds);
  for (const auto& [name, value] : feeds) {
    const size_t input = stepper.model().input_index(name);
    const auto state = std::ranges::find(layout.states, input, &State::input);
    const std::array own = {layout.tokens, layout.mask, layout.positions, layout.cache_positions, layout.branch};
    require(std::ranges::count(own, input) == 0 && (state == layout.states.end() || state->kind != State::Kind::Cache),
            "feeds: expected only inputs that the session does not make, got '{}'", name);
    // The caller may change its array before the next step.
    if (state == layout.states.end() && value.is_dense())
      feeds_[input] = copy_of(feeds_[input], feeds_[input].dtype(), feeds_[input].home());
  }
  const Stepper::Choice& choice = *stepper.choice();
  const bool filters = options_.top_k > 0 || options_.top_p < 1;
  choice_ = options_.temperature == 0 ? choice.likeliest : filters ? choice.filtered : choice.sampled;
  feeds_[choice.top_k] = array_of_scalars({options_.top_k}, DType::Int64, {});
}

// Each sequence's last token is left unread. So the prompt needs no logits, and every choice is the same step.
void Generation::read_prompts() {
  Session& session = *session_;
  const StateLayout& layout = session.stepper_->layout();
  const Sequences& sequences = session.progress_.sequences;
  const int64_t batch = std::ssize(prompts_);
  require(sequences.batch() == 0 || sequences.batch() == batch, "prompt: expected the session's {} sequences, got {}",
          sequences.batch(), batch);
  std::vector<std::vector<int64_t>> rows = prompts_;
  std::vector<int64_t> last = std::exchange(session.progress_.unread, {});
  last.resize(batch, Session::kNoToken);
  int64_t width = 0;
  for (int64_t row = 0; row < batch; ++row) {
    if (last[row] != Session::kNoToken) rows[row].insert(rows[row].begin(), last[row]);
    require(!rows[row].empty(), "prompt: expected one token or more, got none");
    last[row] = rows[row].back();
    rows[row].pop_back();
    width = std::max<int64_t>(width, std::ssize(rows[row]));
  }
  for (int64_t row = 0; row < batch; ++row) {
    const bool is_even =
        std::ssize(rows[row]) == width && (sequences.batch() == 0 || sequences.length(row) == sequences.slots());
    require(is_even || layout.ignores_padding,
            "prompt: expected sequences of one length, since padding would change this graph's results. It would need "
            "the inputs 'attention_mask' and 'position_ids', and no state but KV caches");
    rows[row].insert(layout.is_compact ? rows[row].end() : rows[row].begin(), width - rows[row].size(),
                     Session::kNoToken);
  }
  session.check_room(sequences.slots() + (layout.is_compact && batch > 1 ? 0 : width) + 2);

  const Dims declared = session.input_info(*layout.tokens).shape.value_or(Dims());
  for (int64_t first = 0; first < width;) {
    // The branch of a merged decoder that has a past was exported for one token.
    const bool takes_one = (declared.size() > 1 && declared[1] == 1) || (layout.branch && sequences.slots() > 0);
    const int64_t count = takes_one ? 1 : layout.branch ? width : std::min(width - first, kMaxChunk);
    std::vector<int64_t> ids;
    for (const std::vector<int64_t>& row : rows)
      ids.insert(ids.end(), row.begin() + first, row.begin() + first + count);
    session.feed_tokens(ids, batch, feeds_, {});
    drop_fed_states();
    first += count;
  }
  session.progress_.unread = std::move(last);
}

// From now on the session has them.
void Generation::drop_fed_states() {
  for (const State& state : session_->stepper_->layout().states) feeds_[state.input] = {};
}

void Generation::choose() {
  Session& session = *session_;
  std::vector<int64_t>& unread = session.progress_.unread;
  const int64_t batch = std::ssize(tokens_);
  std::vector<int64_t> ids(batch, Session::kNoToken);
  for (int64_t row = 0; row < batch; ++row) {
    if (has_ended(row)) continue;
    require(std::ssize(unread) == batch && unread[row] != Session::kNoToken,
            "the session has been changed since the last token");
    ids[row] = unread[row];
  }
  // The token that is chosen needs a slot too.
  session.check_room(session.progress_.sequences.slots() + 2);
  Values inputs = feeds_;
  std::mt19937_64 random = random_;
  if (options_.temperature != 0) {
    Value& settings = inputs[session.stepper_->choice()->settings];
    settings = session.made_.next(DType::Float64, {batch, choose_token::SettingCount});
    const ArrayAccess elements = ArrayAccess::write(settings.dense());
    for (int64_t row = 0; row < batch; ++row) {
      constexpr int kUnusedBits = 11;
      double* own = elements.as<double>() + row * choose_token::SettingCount;
      own[choose_token::Uniform] = static_cast<double>(random() >> kUnusedBits) * 0x1p-53;
      own[choose_token::Temperature] = *options_.temperature;
      own[choose_token::TopP] = options_.top_p;
    }
  }
  const ArrayAccess chosen =
      ArrayAccess::read(session.feed_tokens(ids, batch, std::move(inputs), {choice_}).front().dense());
  for (int64_t row = 0; row < batch; ++row)
    tokens_[row] = ids[row] == Session::kNoToken ? kEnded : unread[row] = chosen.as<int64_t>()[row];
  random_ = random;
}

bool Generation::has_ended(int64_t row) const {
  return steps_ > 0 && (tokens_[row] == kEnded || std::ranges::count(options_.stop, tokens_[row]) > 0);
}

std::span<const int64_t> Generation::next() {
  const Session::Use use(*session_);
  bool goes_on = false;
  for (int64_t row = 0; row < std::ssize(tokens_); ++row) goes_on = goes_on || !has_ended(row);
  if (!goes_on || steps_ == options_.max_tokens) return {};
  if (steps_ > 0) {
    choose();
  } else {
    Session::Progress before = session_->progress_;
    Values feeds = feeds_;
    try {
      read_prompts();
      choose();
      drop_fed_states();
      session_->progress_.unread_feeds = feeds_;
    } catch (...) {
      session_->progress_ = std::move(before);
      feeds_ = std::move(feeds);
      throw;
    }
    prompts_ = {};
  }
  ++steps_;
  return tokens_;
}

}  // namespace ndg::core
