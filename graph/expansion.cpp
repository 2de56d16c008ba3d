#include "graph/expansion.h"

#include <mutex>

#include "graph/executor.h"
#include "graph/fusion.h"

namespace ndg::core {
namespace {

struct Expansion {
  SizeTrace sizes;
  Graph graph;
};
using Expansions = std::vector<std::shared_ptr<const Expansion>>;

// Tracing is cheap, so when the cache is full it simply starts again.
class ExpansionCache {
 public:
  Expansions find(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = by_key_.find(key);
    return found != by_key_.end() ? found->second : Expansions();
  }

  void add(const std::string& key, std::shared_ptr<const Expansion> expansion) {
    const std::scoped_lock lock(mutex_);
    if (by_key_.size() >= kMostKeys) by_key_.clear();
    Expansions& variants = by_key_[key];
    if (variants.size() >= kMostVariants) variants.pop_back();
    variants.insert(variants.begin(), std::move(expansion));
  }

 private:
  static constexpr size_t kMostKeys = 512;
  static constexpr size_t kMostVariants = 8;

  std::mutex mutex_;
  std::unordered_map<std::string, Expansions> by_key_;
};

std::shared_ptr<const Expansion> expand(const Call& call, bool optimize) {
  auto expansion = std::make_shared<Expansion>();
  Builder builder;
  Vars inputs(call.input_count());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!call.has_input(i)) continue;
    Type type = call.input(i);
    for (Dim& size : type.shape) size = expansion->sizes.new_symbol(size.value());
    inputs[i] = builder.input(type);
  }
  expansion->graph = builder.finish(builder.call(call.op(), inputs, call));
  if (optimize) expansion->graph = fuse_expressions(std::move(expansion->graph));
  return expansion;
}

}  // namespace

Values run_composite(const Call& call, const Values& inputs, const RunOptions& options) {
  static auto* const cache = new ExpansionCache;
  std::string key =
      fmt::format("{} {} {}", fmt::ptr(&call.op()), options.optimize, static_cast<const Attributes&>(call));
  std::vector<int64_t> sizes;
  Values present;
  for (size_t i = 0; i < call.input_count(); ++i) {
    key += ';';
    if (!call.has_input(i)) continue;
    key += {static_cast<char>(call.input(i).dtype), static_cast<char>(call.input(i).rank())};
    for (const Dim& size : call.input(i).shape) sizes.push_back(size.value());
    present.push_back(inputs[i]);
  }

  for (const auto& expansion : cache->find(key)) {
    if (const auto binding = expansion->sizes.bind(sizes))
      return Executor(options, *binding).run(expansion->graph, present);
  }
  const auto expansion = expand(call, options.optimize);
  cache->add(key, expansion);
  const std::vector<int64_t> binding = expansion->sizes.bind(sizes).value();
  return Executor(options, binding).run(expansion->graph, present);
}

}  // namespace ndg::core
