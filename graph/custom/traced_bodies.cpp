#include "graph/custom/traced_bodies.h"

#include "graph/compiler/tracer.h"
#include "graph/custom/digest.h"
#include "ir/retrace.h"

namespace ndg::core {
namespace {

constexpr size_t kMaxDigests = 1 << 14;

thread_local int depth = 0;
thread_local size_t nodes_so_far = 0;

Vars present(const Vars& inputs) {
  Vars found;
  std::ranges::copy_if(inputs, std::back_inserter(found), &Var::operator bool);
  return found;
}

// Each size that is compared here becomes a guard of the trace.
bool admits(const ValueInfo& declared, const Var& input) {
  const auto fits = [](const Dim& assumed, const Dim& size) { return assumed.is(kAnySize) || assumed == size; };
  return declared.dtype.value_or(input.dtype()) == input.dtype() &&
         (!declared.shape || std::ranges::equal(*declared.shape, input.shape(), fits));
}

bool serves(const TracedBody& body, const std::string& key, const Vars& inputs) {
  const auto declared = [&](ValueId id) -> const ValueInfo& { return body.graph.values[id]; };
  return body.key == key && std::ranges::equal(body.graph.inputs, inputs, admits, declared);
}

// What either leaves unknown may be the same.
bool may_agree(const ValueInfo& a, const ValueInfo& b) {
  const auto fits = [](const Dim& x, const Dim& y) { return x.is(kAnySize) || y.is(kAnySize) || x.is(y); };
  return (!a.dtype || !b.dtype || a.dtype == b.dtype) &&
         (!a.shape || !b.shape || std::ranges::equal(*a.shape, *b.shape, fits));
}

size_t digest_of_call(const TracedBody& body) {
  std::string text = body.key;
  for (const ValueId input : body.graph.inputs) text += type_text(body.graph.values[input]);
  return std::hash<std::string>()(text);
}

Dims sizes_in(const Graph& graph, const Vars& inputs, ValueId value) {
  const auto refuse = [](ValueId /*input*/ = 0) -> Dims {
    fail(Status::Unsupported, "in an op's body, an attribute must follow from constants and shapes, not from data");
  };
  Constants constants;
  Tracer apart(constants, {Device::cpu()}, refuse);
  const std::optional<Dims> sizes =
      apart.sizes_in(retrace(apart, graph, apart.inputs_like(inputs), {value}, sizes_in)[0]);
  return sizes ? *sizes : refuse();
}

}  // namespace

Nesting::Nesting(size_t nodes) {
  constexpr int kMaxDepth = 32;
  constexpr size_t kMaxNodes = 1 << 19;
  nodes_so_far = (depth == 0 ? 0 : nodes_so_far) + nodes;
  require(depth < kMaxDepth, "users' ops call each other more than {} deep", kMaxDepth);
  require(nodes_so_far <= kMaxNodes, "the op's body comes to more than {} nodes", kMaxNodes);
  ++depth;
}

Nesting::~Nesting() { --depth; }

std::string Request::key() const {
  std::string text;
  for (const AttributeSpec& spec : attributes.specs()) text += attributes.get(spec.name).describe() + ",";
  for (const std::optional<ValueInfo>& input : inputs) text += input ? '1' : '0';
  return text;
}

Request request_of(const Attributes& attributes, const Vars& inputs, size_t results) {
  Request request{attributes, {}, results};
  for (const Var& input : inputs) {
    request.inputs.emplace_back();
    if (!input) continue;
    Dims& shape = request.inputs.back().emplace(ValueInfo{.dtype = input.dtype()}).shape.emplace();
    for (const Dim& size : input.shape()) shape.emplace_back(size.current());
  }
  return request;
}

TracedBodies::TracedBodies(std::vector<TracedBody> stored) {
  for (TracedBody& body : stored) stored_.push_back(std::make_shared<TracedBody>(std::move(body)));
}

TracedBody TracedBodies::trace(const Request& request) const {
  require(tracer_ != nullptr,
          "the op comes from a file, which holds its body only for the dtypes, shapes and attributes that the saved "
          "graph called it with");
  const Nesting nesting;
  return tracer_(request);
}

// The host's code runs with no lock held, since it may wait for one of its own. So this cannot use find_or_make.
std::shared_ptr<const TracedBody> TracedBodies::find(const Attributes& attributes, const Vars& inputs,
                                                     size_t results) const {
  const Request request = request_of(attributes, inputs, results);
  const std::string key = request.key();
  const auto suits = [&, given = present(inputs)](const TracedBody& each) { return serves(each, key, given); };
  if (std::shared_ptr<const TracedBody> cached = cache_.find(key, suits)) return cached;
  {
    const std::scoped_lock lock(mutex_);
    for (const std::shared_ptr<const TracedBody>& stored : stored_) {
      if (suits(*stored)) return stored;
    }
  }
  const std::shared_ptr<const TracedBody> made = remember(trace(request));
  suits(*made);  // This adds the body's guards to the caller's trace.
  return made;
}

std::vector<std::shared_ptr<const TracedBody>> TracedBodies::known_for(const Request& request) const {
  std::vector<ValueInfo> inputs;
  for (const std::optional<ValueInfo>& input : request.inputs) {
    if (input) inputs.push_back(*input);
  }
  const std::string key = request.key();
  const auto cannot_serve = [&](const std::shared_ptr<const TracedBody>& each) {
    const auto declared = [&](ValueId id) -> const ValueInfo& { return each->graph.values[id]; };
    return each->key != key || !std::ranges::equal(each->graph.inputs, inputs, may_agree, declared);
  };
  Bodies found = cache_.items_of(key);
  {
    const std::scoped_lock lock(mutex_);
    found.insert(found.end(), stored_.begin(), stored_.end());
  }
  std::erase_if(found, cannot_serve);
  return found;
}

// Freeing a body may free the ops that it calls, so the evicted ones outlive the lock.
std::shared_ptr<const TracedBody> TracedBodies::remember(TracedBody body) const {
  if (!body.depends_on_shapes) {
    for (const ValueId input : body.graph.inputs) body.graph.values[input].shape.reset();
  }
  const auto made = std::make_shared<const TracedBody>(std::move(body));
  Bodies evicted;
  const std::scoped_lock lock(mutex_);
  cache_.add(made->key, made, 1, &evicted);
  for (const std::shared_ptr<const TracedBody>& each : evicted) {
    if (evicted_.size() < kMaxDigests) evicted_.try_emplace(digest_of_call(*each), digest_of(each->graph));
  }
  return made;
}

bool TracedBodies::replaces_another(const TracedBody& body) const {
  const std::scoped_lock lock(mutex_);
  const auto found = evicted_.find(digest_of_call(body));
  return found != evicted_.end() && found->second != digest_of(body.graph);
}

void TracedBodies::forget_all() {
  cache_.clear();
  Bodies freed;
  const std::scoped_lock lock(mutex_);
  freed.swap(stored_);
  evicted_.clear();
}

Vars inline_body(const TracedBody& body, Builder& builder, const Vars& inputs, const ValueIds& wanted) {
  const Nesting nesting(body.graph.nodes.size());
  return retrace(builder, body.graph, present(inputs), wanted, sizes_in);
}

}  // namespace ndg::core
