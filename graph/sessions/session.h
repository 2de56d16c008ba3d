#pragma once

#include "graph/runtime/model.h"

namespace ndg::core {

struct SessionOptions {
  // Each pair names an input, and the output that feeds it at the next step. With none, the usual names are found.
  std::vector<std::pair<std::string, std::string>> state{};
  int64_t capacity = 0;  // This is the greatest length. With 0 there is no limit, and the caches grow as they fill.
  std::optional<DType> cache_dtype{};  // This may be a half type.
};

// A session runs a model step by step, and keeps its state between the steps. Threads that use one take turns. A call
// that fails leaves it as it was.
class Session {
 public:
  Session(std::shared_ptr<const Model> model, const SessionOptions& options);

  // This is as Model::run. The feeds are those of the new steps alone, since the session makes the masks and positions
  // that are not fed. With no output named, the results are the graph's outputs that are not state.
  NamedValues run(const NamedValues& feeds, const std::vector<std::string>& outputs, Profile* profile = nullptr,
                  const NamedValues& out = {});

  int64_t length() const;                // This is the length of the longest sequence.
  std::vector<int64_t> lengths() const;  // The list has each sequence's own, and is empty before the first step.
  void truncate(int64_t length);
  void reset();
  std::shared_ptr<Session> copy() const;
  // Returns copies of the state, by the names of its inputs. Feeding them to a new session restores it.
  NamedValues state();
};

}  // namespace ndg::core
