#include "graph/training/configuration.h"

#include "graph/training/fields.h"
#include "loops/random_state.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

constexpr int kDeepestJson = 32;

struct UpdaterClass {
  std::string_view name;
  std::string_view op;
  std::vector<std::string> state_keys;
};

const std::vector<UpdaterClass>& updater_classes() {
  static const auto* const classes = new std::vector<UpdaterClass>{{"Sgd", "sgd_updater", {}},
                                                                   {"NoOp", "sgd_updater", {}},
                                                                   {"Nesterovs", "nesterovs_updater", {"V"}},
                                                                   {"AdaGrad", "ada_grad_updater", {"grad"}},
                                                                   {"RmsProp", "rms_prop_updater", {"G"}},
                                                                   {"AdaDelta", "ada_delta_updater", {"msg", "msdx"}},
                                                                   {"Adam", "adam_updater", {"V", "M"}},
                                                                   {"AdaMax", "ada_max_updater", {"V", "M"}},
                                                                   {"Nadam", "nadam_updater", {"V", "M"}},
                                                                   {"AMSGrad", "ams_grad_updater", {"V", "M", "V_HAT"}},
                                                                   {"AdaBelief", "adabelief_updater", {"S", "M"}}};
  return *classes;
}

Json parse(std::string_view text) {
  if (text.empty()) return Json::object();
  try {
    Json json = Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
      require(depth <= kDeepestJson, "it nests more than {} deep", kDeepestJson);
      return true;
    });
    const Fields checked(json);
    return json;
  } catch (const Json::exception& error) {
    fail(Status::InvalidArgument, "expected JSON: {}", error.what());
  }
}

Schedule read_setting(Json& json, Fields& fields, const AttributeSpec& spec) {
  const std::string key = spec.name == "rate" ? "learningRate" : spec.name == "decay" ? "rmsDecay" : spec.name;
  const double usual = spec.default_value.as<Scalar>().to_double();
  if (spec.name != "rate" && spec.name != "momentum") {
    const double value = fields.number(key, usual);
    require(value >= 0 && (value < 1 || key == "epsilon"), "{}: expected {}, got {}", key,
            key == "epsilon" ? "0 or more" : "0 up to 1", value);
    return fixed_schedule(value);
  }
  const std::string schedule = spec.name == "rate" ? "learningRateSchedule" : "momentumISchedule";
  if (fields.has(key) && fields.at(key).is_object()) {
    const Json moved = std::exchange(json[key], usual);
    json[schedule] = moved;
  }
  if (!fields.has(schedule)) return fixed_schedule(fields.number(key, usual));
  return within(schedule, [&] { return read_schedule(fields.at(schedule)); });
}

Updater read_updater(Json& json) {
  if (json.is_string()) json = {{"@class", json}};
  Fields fields(json);
  std::vector<std::string_view> names;
  for (const UpdaterClass& each : updater_classes()) names.push_back(each.name);
  const UpdaterClass& chosen = updater_classes()[fields.choose_class("learning.config", names)];
  Updater updater{.op = &Registry::get().at(chosen.op), .state_keys = chosen.state_keys, .settings = {}};
  for (const AttributeSpec& spec : updater.op->attribute_specs) {
    if (spec.type == AttributeType::Number)
      updater.settings.emplace_back(spec.name,
                                    chosen.name == "NoOp" ? fixed_schedule(1) : read_setting(json, fields, spec));
  }
  if (chosen.name == "AdaGrad") updater.initial_state = 1e-6;
  if (chosen.name == "RmsProp") updater.initial_state = fields.number("epsilon");
  fields.refuse_unread();
  return updater;
}

Penalty read_penalty(Json& json) {
  constexpr std::array<std::string_view, 3> kClasses = {"L1Regularization", "L2Regularization", "WeightDecay"};
  constexpr std::array kKeys = {"l1", "l2", "coeff"};
  Fields fields(json);
  const size_t kind = fields.choose_class("learning.regularization", kClasses);
  Json& coefficient = fields.at(kKeys.at(kind));
  Penalty penalty{static_cast<Penalty::Kind>(kind), within(kKeys.at(kind), [&] { return read_schedule(coefficient); })};
  if (penalty.kind == Penalty::Kind::Decay && fields.flag("applyLR", true))
    penalty.kind = Penalty::Kind::DecayTimesRate;
  fields.refuse_unread();
  return penalty;
}

Clipping read_clipping(Json& json) {
  Fields fields(json);
  const auto limit = [&](const char* key) {
    return fields.has(key) ? std::optional(fields.positive(key)) : std::nullopt;
  };
  const Clipping clipping{limit("value"), limit("norm"), limit("globalNorm")};
  fields.refuse_unread();
  return clipping;
}

void refuse_unknown_keys(Json changes) {
  Fields fields(changes);
  for (const char* key :
       {"updater", "regularization", "minimize", "dataSetFeatureMapping", "dataSetLabelMapping",
        "dataSetFeatureMaskMapping", "dataSetLabelMaskMapping", "lossVariables", "iterationCount", "epochCount",
        "initialLossDataType", "trainEvaluations", "trainEvaluationLabels", "validationEvaluations",
        "validationEvaluationLabels", "gradientClipping", "frozen", "sparse", "seed"})
    fields.has(key);
  fields.refuse_unread();
}

// It follows the process's seed.
int64_t fresh_seed() {
  const Draw draw = take_draw(1);
  return static_cast<int64_t>(((draw.seed + draw.counter) * 0x9E3779B97F4A7C15) >> 33);
}

}  // namespace

TrainingConfiguration::TrainingConfiguration(std::string_view saved, std::string_view changes) {
  Json json = parse(saved);
  const Json changed = parse(changes);
  refuse_unknown_keys(changed);
  const Json old_updater = json.value("updater", Json());
  json.update(changed);
  Fields fields(json);
  require(fields.has("updater"), "it names no updater, and the graph has none of its own");
  updater = within("updater", [&] { return read_updater(json["updater"]); });
  keeps_updater = !changed.contains("updater") ||
                  (old_updater.contains("@class") && old_updater["@class"] == json["updater"]["@class"]);
  for (const char* count : {"iterationCount", "epochCount"}) {
    if (!keeps_updater && !changed.contains(count)) json[count] = 0;
  }

  if (!fields.has("regularization")) json["regularization"] = Json::array();
  within("regularization", [&] {
    require(json["regularization"].is_array(), "expected a list, got {}", excerpt(json["regularization"]));
    for (Json& each : json["regularization"]) penalties.push_back(read_penalty(each));
  });
  if (fields.has("gradientClipping"))
    clipping = within("gradientClipping", [&] { return read_clipping(json["gradientClipping"]); });
  minimizes = fields.flag("minimize", true);
  losses = fields.names("lossVariables");
  frozen = fields.names("frozen");
  sparse = fields.names("sparse");
  for (const char* mapping : {"dataSetFeatureMapping", "dataSetLabelMapping"}) fields.names(mapping);
  seed = fields.count("seed", fields.has("seed") ? 0 : fresh_seed());
  progress = {fields.count("iterationCount", 0), fields.count("epochCount", 0)};
  json_ = json.dump();
}

std::string TrainingConfiguration::to_json() const {
  Json json = Json::parse(json_);
  json["iterationCount"] = progress.iterations;
  json["epochCount"] = progress.epochs;
  return json.dump(2);
}

}  // namespace ndg::core
