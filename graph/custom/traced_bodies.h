// A user's composite or gradient is code of the host's, which adds calls to a graph. That graph, a recording, stands
// for the code in every call that would have gone the same way. So the host is seldom called, and a file can keep it.
#pragma once

#include <list>
#include <map>
#include <mutex>

#include "ir/builder.h"

namespace ndg::core {

// A call, as far as it is known.
struct Request {
  Attributes attributes;
  std::vector<std::optional<ValueInfo>> inputs;  // A gradient's go on with the results, and then their gradients.
  size_t results = 0;                            // For a gradient.

  // Its attributes, and which inputs it has.
  std::string key() const;
};

Request request_of(const Attributes& attributes, const Vars& inputs, size_t results = 0);

struct TracedBody {
  std::string key;
  Graph graph;  // It has an input for each present one of the call, which declares what the call must have.
  bool depends_on_shapes = true;
};

class TracedBodies {
 public:
  using Recorder = std::function<TracedBody(const Request&)>;
  explicit TracedBodies(Recorder recorder) : recorder_(std::move(recorder)) {}
  // These are all that there will be.
  explicit TracedBodies(std::vector<TracedBody> stored);

  // It calls the host's code, and remembers nothing.
  TracedBody record(const Request& request) const;
  // One that serves the call. It is recorded if there is none yet.
  std::shared_ptr<const TracedBody> find(const Attributes& attributes, const Vars& inputs, size_t results = 0) const;
  // Those that serve some call that fits the request, the one that `find` prefers first.
  std::vector<std::shared_ptr<const TracedBody>> known_for(const Request& request) const;
  // Later calls that it serves will use it.
  std::shared_ptr<const TracedBody> remember(TracedBody recording) const;
  // Whether the same call once had another recording, which is forgotten but may still be in a plan.
  bool replaces_another(const TracedBody& recording) const;
  void forget_all();

 private:
  Recorder recorder_;
  mutable std::mutex mutex_;
  mutable std::list<std::shared_ptr<const TracedBody>> known_;
  mutable std::map<size_t, size_t> forgotten_;  // From the digest of a call to that of its recording.
};

// Held while an op's body is worked on. Ops that call each other could otherwise overflow the stack, or make a small
// file into any number of nodes.
class Nesting {
 public:
  explicit Nesting(size_t nodes = 0);
  ~Nesting();
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
};

// `wanted` are values of the recording's graph.
Vars play(const TracedBody& recording, Builder& builder, const Vars& inputs, const ValueIds& wanted);

}  // namespace ndg::core
