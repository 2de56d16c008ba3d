#include "formats/dl4j/training.h"

#include "libnd4j/text.h"

namespace ndg::core::dl4j {
namespace {

using Kind = Parameter::Kind;

Json instance_of(std::string_view name) { return {{"@class", fmt::format("org.nd4j.linalg.{}", name)}}; }

// Up to 0.8, a layer has the updater's name and the settings of all updaters.
Json old_updater(const Settings& layer) {
  constexpr std::array kNames = {"Sgd",   "Adam",    "AdaMax",  "AdaDelta", "Nesterovs",
                                 "Nadam", "AdaGrad", "RmsProp", "NoOp"};
  const std::string given = layer.text("updater") == "NONE" ? "noop" : lower_case(layer.text("updater"));
  const auto* found = std::ranges::find(kNames, given, [](const char* name) { return lower_case(name); });
  const std::string name = found != kNames.end() ? *found : given;
  Json updater = instance_of("learning.config." + name);
  const auto copy = [&](bool applies, const char* key, const char* old_key) {
    if (applies && layer.has(old_key)) updater[key] = layer.number(old_key);
  };
  const bool is_like_adam = is_among(name, {"Adam", "AdaMax", "Nadam"});
  copy(!is_among(name, {"AdaDelta", "NoOp"}), "learningRate", "learningRate");
  copy(!is_among(name, {"Sgd", "Nesterovs", "NoOp"}), "epsilon", "epsilon");
  copy(is_like_adam, "beta1", "adamMeanDecay");
  copy(is_like_adam, "beta2", "adamVarDecay");
  copy(name == "AdaDelta", "rho", "rho");
  copy(name == "Nesterovs", "momentum", "momentum");
  copy(name == "RmsProp", "rmsDecay", "rmsDecay");
  return updater;
}

// SameDiff layers and vertices have another key than the rest.
const char* updater_key(const Settings& layer) {
  return layer.has("layerParams") || layer.has("vertexParams") ? "updater" : "iupdater";
}

bool takes_bias_updater(const PlacedParameter& parameter) {
  return parameter.kind == Kind::Bias && parameter.layer.kind() != "centerlossoutputlayer";
}

bool is_penalised(const Parameter& parameter) { return parameter.kind == Kind::Weight || parameter.kind == Kind::Bias; }
const char* penalties_key(const Parameter& parameter) {
  return parameter.kind == Kind::Bias ? "regularizationBias" : "regularization";
}

// Up to 1.0.0-beta3, l1 and l2 are numbers, and l2 is added after the updater.
Json penalties_of(const PlacedParameter& parameter) {
  const Settings& layer = parameter.layer;
  Json penalties = Json::array();
  if (!is_penalised(parameter)) return penalties;
  if (layer.has(penalties_key(parameter))) return layer.list(penalties_key(parameter));
  const auto add = [&](const std::string& old_key, const char* name, const char* key) {
    const double value = layer.number(old_key + (parameter.kind == Kind::Bias ? "Bias" : ""), 0);
    if (value <= 0) return;
    Json& penalty = penalties.emplace_back(instance_of(fmt::format("learning.regularization.{}", name)));
    (penalty[key] = instance_of("schedule.FixedSchedule"))["value"] = value;
    if (old_key == "l2") penalty["applyLR"] = false;
  };
  add("l1", "L1Regularization", "l1");
  add("l2", "WeightDecay", "coeff");
  return penalties;
}

// DL4J applies each constraint twice, which shows in its epsilon.
Json constraints_of(const PlacedParameter& parameter, Json& training) {
  Json constraints = Json::array();
  if (!parameter.layer.has("constraints")) return constraints;
  for (Json& each : parameter.layer.list("constraints")) {
    const Settings given = Settings::of_class(each);
    if (std::ranges::count(given.names("params"), parameter.key) == 0) continue;
    const Axes axes = given.integers("dimensions");
    Json own = {{"axes", std::vector(axes.begin(), axes.end())}, {"epsilon", given.number("epsilon", 0)}};
    if (given.kind() == "maxnormconstraint") {
      own["maxNorm"] = given.number("maxNorm");
    } else if (given.kind() == "minmaxnormconstraint") {
      own.update(
          {{"minNorm", given.number("min")}, {"maxNorm", given.number("max")}, {"rate", given.number("rate", 1)}});
    } else if (given.kind() == "unitnormconstraint") {
      own.update({{"minNorm", 1}, {"maxNorm", 1}, {"epsilon", 0}});
    } else {
      if (given.kind() != "nonnegativeconstraint") training["unknownClass"] = given.class_name();
      own = {{"nonNegative", true}};
    }
    constraints.insert(constraints.end(), 2, own);
  }
  return constraints;
}

// The parameters of one layer or vertex follow one another.
void add_to_normalizations(const PlacedParameter& parameter, const std::string& name, bool starts_vertex, Json& all) {
  const std::string kind = parameter.layer.text("gradientNormalization", "None");
  if (kind == "None") return;
  if (starts_vertex || all.empty()) {
    const double threshold = kind.starts_with("Clip") ? parameter.layer.number("gradientNormalizationThreshold", 1) : 1;
    all.push_back({{"kind", kind}, {"threshold", threshold}});
  }
  all.back()["weights"].push_back(name);
}

// Returns a setting of each weight that a group names, and under the empty name that of the others.
std::map<std::string, Json> settings_by_weight(const Settings& training, const char* key) {
  std::map<std::string, Json> found = {{"", training.json().value(key, Json())}};
  if (!training.has("parameterGroups")) return found;
  for (Json& each : training.list("parameterGroups")) {
    const Settings group(each);
    if (!group.has(key)) continue;
    for (const std::string& weight : group.names("weights")) found[weight] = group.at(key);
  }
  return found;
}

// A layer has one setting for its weights and one for its biases. `write` takes a parameter whose own has changed.
template <typename Read, typename Write>
void write_back(const Network& network, const Settings& training, const char* key, const Read& read,
                const Write& write) {
  const std::map<std::string, Json> settings = settings_by_weight(training, key);
  const auto wanted_by = [&](const PlacedParameter& parameter) -> const Json& {
    const auto found = settings.find(network.graph.values[parameter.id].name);
    return (found != settings.end() ? found : settings.begin())->second;
  };
  const auto differs = [&](const PlacedParameter& parameter) {
    return parameter.kind != Kind::Statistic && !wanted_by(parameter).is_null() &&
           wanted_by(parameter) != read(parameter);
  };
  for (const bool of_biases : {false, true}) {
    for (const PlacedParameter& parameter : network.parameters) {
      if ((parameter.kind == Kind::Bias) == of_biases && differs(parameter)) write(parameter, wanted_by(parameter));
    }
  }
}

// Adding a key may move an object's other values, so the innermost objects change first.
void make_changes(const std::map<const Json*, Json>& changes, Json& json) {
  if (!json.is_structured()) return;
  for (Json& member : json) make_changes(changes, member);
  if (const auto found = changes.find(&json); found != changes.end() && found->second.is_object())
    json.update(found->second);
}

}  // namespace

Json updater_of(const PlacedParameter& parameter) {
  const Settings& layer = parameter.layer;
  if (parameter.kind == Kind::Statistic) return instance_of("learning.config.NoOp");
  if (takes_bias_updater(parameter) && layer.has("biasUpdater")) return layer.object("biasUpdater").json();
  if (layer.has(updater_key(layer))) return layer.object(updater_key(layer)).json();
  return layer.has("updater") ? old_updater(layer) : instance_of("learning.config.Sgd");
}

std::string training_configuration(const Network& network) {
  Json training = network.training;
  Json groups = Json::array();
  Json normalizations = Json::array();
  Json frozen = Json::array();
  std::map<std::string, size_t> places;  // The keys are the groups' settings.
  const std::string* vertex = nullptr;
  for (const PlacedParameter& parameter : network.parameters) {
    within(fmt::format("layer '{}'", parameter.vertex), [&] {
      const std::string& name = network.graph.values[parameter.id].name;
      if (parameter.is_frozen) frozen.push_back(name);
      add_to_normalizations(parameter, name, vertex == nullptr || *vertex != parameter.vertex, normalizations);
      vertex = &parameter.vertex;
      if (parameter.kind == Kind::Statistic) return;
      Json group = {{"updater", updater_of(parameter)}, {"regularization", penalties_of(parameter)}};
      if (Json constraints = constraints_of(parameter, training); !constraints.empty())
        group["constraints"] = constraints;
      const auto [place, is_new] = places.try_emplace(group.dump(), groups.size());
      if (is_new) groups.push_back(std::move(group));
      groups[place->second]["weights"].push_back(name);
    });
  }
  training["updater"] = groups.empty() ? instance_of("learning.config.Sgd") : Json(groups.front()["updater"]);
  training["parameterGroups"] = std::move(groups);
  if (!normalizations.empty()) training["gradientNormalization"] = std::move(normalizations);
  if (!frozen.empty()) training["frozen"] = std::move(frozen);
  return training.dump(2);
}

void apply_training_configuration(std::string_view configuration, const Network& network, Json& own) {
  Json json = parse_configuration(configuration);
  const Settings training(json);
  std::map<const Json*, Json> changes;  // The keys are the layers' objects.
  const auto change_of = [&](const PlacedParameter& parameter) -> Json& { return changes[&parameter.layer.json()]; };
  write_back(
      network, training, "updater",
      [&](const PlacedParameter& parameter) {
        const Json& change = change_of(parameter);
        const bool has_own = takes_bias_updater(parameter) && parameter.layer.has("biasUpdater");
        return !has_own && change.contains(updater_key(parameter.layer)) ? change[updater_key(parameter.layer)]
                                                                         : updater_of(parameter);
      },
      [&](const PlacedParameter& parameter, const Json& updater) {
        change_of(parameter)[takes_bias_updater(parameter) ? "biasUpdater" : updater_key(parameter.layer)] = updater;
      });
  write_back(network, training, "regularization", penalties_of,
             [&](const PlacedParameter& parameter, const Json& penalties) {
               if (is_penalised(parameter)) change_of(parameter)[penalties_key(parameter)] = penalties;
             });
  make_changes(changes, own);
  for (const char* count : {"iterationCount", "epochCount"}) {
    if (training.integer(count, 0) != Settings(own).integer(count, 0)) own[count] = training.integer(count, 0);
  }
}

}  // namespace ndg::core::dl4j
