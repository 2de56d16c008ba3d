#include "graph/runtime/model.h"

#include <algorithm>
#include <set>

#include "graph/backends/backend.h"
#include "graph/build/gradient_graph.h"
#include "graph/build/optional_inputs.h"
#include "graph/runtime/feeds.h"
#include "graph/runtime/interpreter.h"
#include "graph/runtime/owned_outputs.h"
#include "ir/suggestions.h"
#include "libnd4j/threads.h"

namespace ndg::core {

Model::Model(Graph graph, const ModelOptions& options, std::shared_ptr<Constants> constants)
    : graph_(std::move(graph)),
      options_(options),
      constants_(std::move(constants)),
      compiled_(graph_, *constants_, compile_options()) {
  const ThreadLimit checked(options.threads);
  backend_for(options.device).check({options.device, options.precision});
  for (ValueId id = 0; id < std::ssize(graph_.values); ++id) by_name_.emplace(graph_.values[id].name, id);
  by_name_.erase("");
  for (const auto& [id, shape] : optional_inputs(graph_)) optional_inputs_.emplace(graph_.values[id].name, id);
  if (graph_.outputs.empty()) graph_.outputs = graph_.unread_values();
}

std::string Model::list_names(ValueIds ids) const {
  ids.erase(std::remove_if(ids.begin(), ids.end(), [&](ValueId id) { return graph_.values[id].name.empty(); }),
            ids.end());
  constexpr size_t kMaxListed = 20;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(ids.size(), kMaxListed); ++i)
    names.push_back(fmt::format("'{}'", graph_.values[ids[i]].name));
  return fmt::format("[{}{}]", fmt::join(names, ", "), ids.size() > kMaxListed ? ", ..." : "");
}

size_t Model::input_index(const std::string& name) const {
  const auto named = by_name_.find(name);
  const auto input = std::ranges::find(graph_.inputs, named != by_name_.end() ? named->second : kAbsent);
  if (input == graph_.inputs.end()) {
    Names names;
    for (const ValueId id : graph_.inputs) names.push_back(graph_.values[id].name);
    fail(Status::InvalidArgument, "the graph has no input '{}'; its inputs are {}{}", name, list_names(graph_.inputs),
         did_you_mean(closest_name(name, names)));
  }
  return input - graph_.inputs.begin();
}

Values Model::bind_inputs(const NamedValues& feeds) const {
  Values inputs(graph_.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (graph_.values[graph_.inputs[i]].container.is_optional) inputs[i] = None();
  }
  for (const auto& [name, value] : feeds) {
    const size_t index = input_index(name);
    if (value.is_present()) inputs[index] = admit_feed(graph_.values[graph_.inputs[index]], value, options_.device);
  }
  return inputs;
}

ValueIds Model::find(const std::vector<std::string>& names) const {
  ValueIds ids;
  for (const std::string& name : names) {
    const auto named = by_name_.find(name);
    if (named == by_name_.end()) {
      fail(Status::InvalidArgument, "the graph has no value '{}'; its outputs are {}{}", name,
           list_names(graph_.outputs), suggest_value(graph_, name));
    }
    if (std::ranges::count(ids, named->second) == 0) ids.push_back(named->second);
  }
  return ids;
}

Values Model::compute(const Values& inputs, const ValueIds& wanted, Profile* profile, const Values& offered) const {
  Values results = options_.optimize ? compiled_.run(inputs, wanted, profile, offered)
                                     : Interpreter({options_.device, false}, {}, profile).run(graph_, inputs, wanted);
  for (size_t i = 0; i < results.size(); ++i) {
    Value& result = results[i];
    if (result.is_sparse()) result = copy_of(result, result.dtype(), options_.device);
    if (!result.is_dense()) continue;
    const NDArray& array = result.dense();
    if (i < offered.size() && offered[i].is_present() && array.buffer() == offered[i].dense().buffer()) continue;
    if (array.buffer().use_count() > 1 || !array.is_dense()) result = copy_of(array, array.dtype(), options_.device);
  }
  return results;
}

NamedValues Model::named(const ValueIds& ids, const Values& values) const {
  NamedValues pairs;
  for (size_t i = 0; i < ids.size(); ++i) pairs.emplace_back(graph_.values[ids[i]].name, values[i]);
  return pairs;
}

std::shared_ptr<const Model> Model::overridden_by(const NamedValues& feeds) const {
  if (optional_inputs_.empty()) return nullptr;
  std::set<ValueId> found;
  for (const auto& [name, value] : feeds) {
    if (const auto input = optional_inputs_.find(name); input != optional_inputs_.end()) found.insert(input->second);
  }
  if (found.empty()) return nullptr;
  const ValueIds fed(found.begin(), found.end());
  return overridden_.find_or_make(
      fed, [&] { return std::make_shared<const Model>(with_inputs_required(graph_, fed), options_, constants_); });
}

NamedValues Model::run(const NamedValues& feeds, const std::vector<std::string>& outputs, Profile* profile,
                       const NamedValues& out) const {
  if (const auto other = overridden_by(feeds)) return other->run(feeds, outputs, profile, out);
  const ThreadLimit limit(options_.threads);
  std::optional<TransferWatch> watch;
  if (profile != nullptr) watch.emplace([&](const Transfer& transfer) { profile->record(transfer); });
  ValueIds wanted = outputs.empty() ? graph_.outputs : find(outputs);
  const OwnedOutputs owned(*this, out, wanted);
  const Values inputs = bind_inputs(feeds);
  return named(wanted, owned.deliver(compute(inputs, wanted, profile, owned.apart_from(inputs))));
}

struct Model::Derived {
  Derived(const GradientRequest& wanted, const Model& source)
      : request(wanted), model(gradient_graph(source.graph_, wanted), source.options_) {}

  GradientRequest request;
  Model model;
};

NamedValues Model::gradients(const NamedValues& feeds, const std::vector<std::string>& wrt, const NamedValues& upstream,
                             bool keeps_blocks) const {
  const ValueIds sources = wrt.empty() ? floating_trainables(graph_) : find(wrt);
  require(!sources.empty(), "the graph has no trainable values, so wrt must name some");
  const auto other = overridden_by(feeds);
  return (other ? *other : *this).gradients_of(sources, feeds, upstream, keeps_blocks);
}

NamedValues Model::gradients_of(const ValueIds& sources, const NamedValues& feeds, const NamedValues& upstream,
                                bool keeps_blocks) const {
  const ThreadLimit limit(options_.threads);
  GradientRequest request{.sources = sources};
  if (keeps_blocks) request.in_blocks = request.sources;
  Values inputs = bind_inputs(feeds);
  for (const auto& [name, gradient] : upstream) {
    (gradient.is_present() ? request.fed : request.summed).push_back(find({name}).front());
    if (gradient.is_present()) inputs.push_back(gradient);
  }
  if (upstream.empty()) request.summed = graph_.losses.empty() ? graph_.outputs : graph_.losses;
  const std::shared_ptr<Derived> derived = derived_.find_or_make(
      sources, [&](const Derived& each) { return each.request == request; },
      [&] { return std::make_shared<Derived>(request, *this); });
  NamedValues results = named(request.sources, derived->model.compute(inputs, derived->model.graph_.outputs, nullptr));
  for (const auto& [name, gradient] : results) {
    require(is_floating(gradient.dtype()), "wrt: expected floating values, and '{}' is {}", name, gradient.dtype());
  }
  return results;
}

}  // namespace ndg::core
