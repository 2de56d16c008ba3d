// A user's composite or gradient is host code that adds calls to a graph. That graph, a traced body, stands for the
// code in every call that would have gone the same way. So the host is seldom called, and a file can keep the op.
#pragma once

#include <map>
#include <mutex>

#include "ir/builder.h"
#include "libnd4j/memory/lru_cache.h"

namespace ndg::core {

// A request is a call, as far as it is known.
struct Request {
  Attributes attributes;
  std::vector<std::optional<ValueInfo>> inputs;  // A gradient's go on with the results, and then their gradients.
  size_t results = 0;                            // Only a gradient has these.

  // The key holds the attributes, and says which inputs are present.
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
  using BodyTracer = std::function<TracedBody(const Request&)>;
  explicit TracedBodies(BodyTracer tracer) : tracer_(std::move(tracer)) {}
  // An op from a file has these bodies and can trace no others, so they are never evicted.
  explicit TracedBodies(std::vector<TracedBody> stored);

  // Calls the host's code, and caches nothing.
  TracedBody trace(const Request& request) const;
  // Returns a body that serves the call, which is traced if there is none yet.
  std::shared_ptr<const TracedBody> find(const Attributes& attributes, const Vars& inputs, size_t results = 0) const;
  // Returns the bodies that serve some call that fits the request. The one that `find` prefers comes first.
  std::vector<std::shared_ptr<const TracedBody>> known_for(const Request& request) const;
  // Caches a body for the later calls that it serves.
  std::shared_ptr<const TracedBody> remember(TracedBody body) const;
  // Says whether the same call once had another body, which has been evicted but may still be in a plan.
  bool replaces_another(const TracedBody& body) const;
  void forget_all();

 private:
  using Bodies = std::vector<std::shared_ptr<const TracedBody>>;
  static constexpr size_t kMaxCached = 64;

  BodyTracer tracer_;
  mutable LruCache<std::string, const TracedBody> cache_{kMaxCached};
  mutable std::mutex mutex_;  // This protects the two members below.
  Bodies stored_;
  mutable std::map<size_t, size_t> evicted_;  // The digest of a call maps to that of the body which it had.
};

// One of these is held while an op's body is worked on. Ops that call each other could otherwise overflow the stack, or
// make a small file into any number of nodes.
class Nesting {
 public:
  explicit Nesting(size_t nodes = 0);
  ~Nesting();
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
};

// `wanted` are values of the body's graph. Its nodes are traced into the builder.
Vars inline_body(const TracedBody& body, Builder& builder, const Vars& inputs, const ValueIds& wanted);

}  // namespace ndg::core
