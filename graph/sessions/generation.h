#pragma once

#include <random>

#include "graph/sessions/session.h"

namespace ndg::core {

struct GenerationOptions {
  int64_t max_tokens = 0;
  // 0 is greedy. If it is unset, it is 1 beside a top_k or a top_p, and else 0.
  std::optional<double> temperature{};
  int64_t top_k = 0;  // 0 keeps all the tokens.
  double top_p = 1;
  std::optional<uint64_t> seed{};  // Without one, the seed is drawn from the engine's generator.
  std::vector<int64_t> stop{};     // A sequence ends once it has given one of these.
};

// A generation continues the sequences of a session, which then holds the prompts and each token that was given.
class Generation {
 public:
  static constexpr int64_t kEnded = -1;

  // There is a prompt for each sequence. The feeds are the graph's other inputs, such as an encoder's result. This only
  // checks the arguments, and the first step reads the prompts.
  Generation(std::shared_ptr<Session> session, std::vector<std::vector<int64_t>> prompts, const NamedValues& feeds,
             const GenerationOptions& options);

  // Returns the next token of each sequence, or kEnded for one that has ended. The list is empty once all have, and
  // lasts until the next call.
  std::span<const int64_t> next();

 private:
  void read_prompts();
  void choose();
  void drop_fed_states();
  bool has_ended(int64_t row) const;

  std::shared_ptr<Session> session_;
  std::vector<std::vector<int64_t>> prompts_;  // They are dropped once they have been read.
  GenerationOptions options_;
  Values feeds_;
  ValueId choice_;
  std::mt19937_64 random_;
  std::vector<int64_t> tokens_;
  int64_t steps_ = 0;
};

}  // namespace ndg::core
