#include "graph/training/configuration.h"

#include "graph/training/fields.h"
#include "loops/random_state.h"
#include "ops/registry.h"

namespace ndg::core {
namespace {

constexpr int kMaxJsonDepth = 32;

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
      require(depth <= kMaxJsonDepth, "it nests more than {} deep", kMaxJsonDepth);
      return true;
    });
    const Fields checked(json, Origin::File);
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
  if (!fields.has(schedule) && fields.has(key) && fields.at(key).is_object()) {
    const Json moved = std::exchange(json[key], usual);
    json[schedule] = moved;
  }
  if (!fields.has(schedule)) return fixed_schedule(fields.number(key, usual));
  // ND4J writes the default beside a schedule.
  if (fields.has(key) && json[key] != usual) {
    require(fields.origin() == Origin::File, "expected either {} or {}, got both", key, schedule);
    json[key] = usual;
  }
  return within(schedule, [&] { return read_schedule(fields.at(schedule), fields.origin()); });
}

Updater read_updater(Json& json, Origin origin) {
  if (json.is_string()) json = {{"@class", json}};
  Fields fields(json, origin);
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

Penalty read_penalty(Json& json, Origin origin) {
  constexpr std::array<std::string_view, 3> kClasses = {"L1Regularization", "L2Regularization", "WeightDecay"};
  constexpr std::array kKeys = {"l1", "l2", "coeff"};
  Fields fields(json, origin);
  const size_t kind = fields.choose_class("learning.regularization", kClasses);
  Json& coefficient = fields.at(kKeys.at(kind));
  Penalty penalty{static_cast<Penalty::Kind>(kind),
                  within(kKeys.at(kind), [&] { return read_schedule(coefficient, origin); })};
  if (penalty.kind == Penalty::Kind::Decay && fields.flag("applyLR", true))
    penalty.kind = Penalty::Kind::DecayTimesRate;
  fields.refuse_unread();
  return penalty;
}

template <typename Read>
auto list_of(Read read) {
  return [read](Json& list, Origin origin) {
    require(list.is_array(), "expected a list, got {}", excerpt(list));
    std::vector<decltype(read(list, origin))> items;
    for (Json& each : list) items.push_back(read(each, origin));
    return items;
  };
}

// What a group leaves out is as for the weights of no group.
ParameterGroup read_group(Json& json, Origin origin, ParameterGroup group) {
  Fields fields(json, origin);
  const auto read = [&](const char* key, auto& setting, const auto& reader) {
    if (fields.has(key)) setting = within(key, [&] { return reader(fields.at(key), origin); });
  };
  read("updater", group.updater, read_updater);
  read("regularization", group.penalties, list_of(read_penalty));
  read("constraints", group.constraints, list_of(read_constraint));
  group.weights = fields.names("weights");
  fields.refuse_unread();
  return group;
}

std::vector<std::pair<std::string, Schedule>> read_scheduled_inputs(Json& json, Origin origin) {
  const Fields checked(json, origin);
  std::vector<std::pair<std::string, Schedule>> inputs;
  for (const auto& entry : json.items())
    inputs.emplace_back(entry.key(), within(entry.key(), [&] { return read_schedule(entry.value(), origin); }));
  return inputs;
}

// A user's setting for all the weights replaces what the file has for some of them.
void drop_replaced_settings(Json& saved, const Json& changes) {
  if (changes.contains("gradientClipping")) saved.erase("gradientNormalization");
  if (changes.contains("updater")) saved.erase("lineSearch");
  if (changes.contains("lossVariables")) saved.erase("unknownLoss");
  if (!saved.contains("parameterGroups")) return;
  for (Json& group : saved["parameterGroups"]) {
    for (const char* key : {"updater", "regularization"}) {
      if (changes.contains(key) && group.is_object()) group.erase(key);
    }
  }
}

// Returns the class of each weight's updater. The empty name stands for the weights that have the configuration's own.
std::map<std::string, Json> updater_classes_of(const Json& configuration) {
  const auto class_in = [](const Json& owner) {
    const bool has_class = owner.contains("updater") && owner["updater"].contains("@class");
    return has_class ? owner["updater"]["@class"] : Json();
  };
  const Json usual = class_in(configuration);
  std::map<std::string, Json> classes = {{"", usual}};
  for (const Json& group : configuration.value("parameterGroups", Json::array())) {
    if (!group.contains("weights") || class_in(group).is_null() || class_in(group) == usual) continue;
    for (const Json& weight : group["weights"]) classes[weight.dump()] = class_in(group);
  }
  return classes;
}

EpochProgress read_epoch(Json& json, Origin origin) {
  Fields fields(json, origin);
  const EpochProgress epoch{fields.count("size"), fields.count("steps"), fields.count("examples"),
                            fields.number("loss")};
  fields.refuse_unread();
  return epoch;
}

std::map<std::string, int64_t> read_counts(Json& json, Origin origin) {
  Fields fields(json, origin);
  std::map<std::string, int64_t> counts;
  for (const auto& [name, count] : json.items()) counts[name] = fields.count(name);
  return counts;
}

// A file keeps its scale while it is trained in a precision that needs none.
std::optional<LossScale> read_loss_scale(Fields& fields, const Json& changes, bool by_default) {
  const bool is_set = changes.contains("lossScale") || changes.contains("lossScaleInterval");
  if (!(fields.has("lossScaling") ? fields.flag("lossScaling", false) : by_default)) {
    require(!is_set, "lossScale and lossScaleInterval need lossScaling, which is off");
    return std::nullopt;
  }
  const LossScale usual;
  const LossScale scale{fields.positive("lossScale", usual.value), fields.count("lossScaleInterval", usual.interval),
                        fields.count("lossScaleSteps", 0)};
  require(scale.value >= LossScale::kLowest && scale.value <= LossScale::kHighest,
          "lossScale: expected 2^-16 up to 2^32, got {}", scale.value);
  require(scale.interval > 0, "lossScaleInterval: expected 1 or more, got 0");
  return scale;
}

Accumulation read_accumulation(Fields& fields) {
  const auto count = [&](const char* key, int64_t otherwise) {
    return fields.has(key) ? fields.count(key) : otherwise;
  };
  const Accumulation accumulation{count("gradientAccumulation", 1), count("accumulatedSteps", 0)};
  require(accumulation.steps > 0, "gradientAccumulation: expected 1 or more, got 0");
  require(accumulation.done < accumulation.steps, "accumulatedSteps: expected fewer than {}, got {}",
          accumulation.steps, accumulation.done);
  return accumulation;
}

void refuse_unknown_keys(Json changes) {
  Fields fields(changes, Origin::User);
  for (const char* key : {"updater",
                          "regularization",
                          "minimize",
                          "dataSetFeatureMapping",
                          "dataSetLabelMapping",
                          "dataSetFeatureMaskMapping",
                          "dataSetLabelMaskMapping",
                          "lossVariables",
                          "iterationCount",
                          "epochCount",
                          "initialLossDataType",
                          "trainEvaluations",
                          "trainEvaluationLabels",
                          "validationEvaluations",
                          "validationEvaluationLabels",
                          "gradientClipping",
                          "gradientNormalization",
                          "parameterGroups",
                          "scheduledInputs",
                          "truncatedBptt",
                          "gradientAccumulation",
                          "accumulatedSteps",
                          "lossScaling",
                          "lossScale",
                          "lossScaleInterval",
                          "lossScaleSteps",
                          "frozen",
                          "sparse",
                          "seed",
                          "epochProgress",
                          "weightSteps"})
    fields.has(key);
  fields.refuse_unread();
}

// A DL4J network that can be run may still need these for its training.
void refuse_unsupported(Json& json) {
  Fields fields(json, Origin::File);
  if (fields.has("lineSearch"))
    fail(Status::Unsupported, "the network trains by {}, which is not supported, so an updater must be given",
         excerpt(json["lineSearch"]));
  for (const char* key : {"unknownLoss", "unknownClass"}) {
    if (fields.has(key)) fail(Status::Unsupported, "training needs the unknown class {}", json[key].dump());
  }
}

// Erases the counts that no longer hold once the user's changes are made.
void forget_outdated_progress(Json& json, const Json& old, const Json& changed, bool keeps_updater) {
  for (const char* count : {"iterationCount", "epochCount"}) {
    if (!keeps_updater && !changed.contains(count)) json[count] = 0;
  }
  if (!keeps_updater) json.erase("weightSteps");
  // The order of an epoch follows from these two.
  const auto stays = [&](const char* key) { return json.value(key, Json()) == old.value(key, Json()); };
  if (!changed.contains("epochProgress") && !(keeps_updater && stays("seed") && stays("epochCount")))
    json.erase("epochProgress");
  if (!keeps_updater || !stays("gradientAccumulation")) json.erase("accumulatedSteps");
}

// The default seed follows from the process's.
int64_t fresh_seed() {
  const Draw draw = take_draw(1);
  return static_cast<int64_t>(((draw.seed + draw.counter) * 0x9E3779B97F4A7C15) >> 33);
}

}  // namespace

std::optional<Updater> find_updater(Json json) {
  const auto is_named = [&](const UpdaterClass& each) {
    return json.contains("@class") && json["@class"] == fmt::format("org.nd4j.linalg.learning.config.{}", each.name);
  };
  if (std::ranges::none_of(updater_classes(), is_named)) return std::nullopt;
  // The state does not depend on the schedules, which may be of a user's class.
  for (const char* key : {"learningRateSchedule", "momentumISchedule"}) json.erase(key);
  return read_updater(json, Origin::File);
}

TrainingConfiguration::TrainingConfiguration(std::string_view saved, std::string_view changes, bool scales_losses) {
  Json json = parse(saved);
  const Json changed = parse(changes);
  refuse_unknown_keys(changed);
  const Json old = json;
  drop_replaced_settings(json, changed);
  json.update(changed);
  Fields fields(json, Origin::File);
  const auto read = [&](const char* key, const auto& reader) {
    const bool is_new = !old.contains(key) || old[key] != json[key];
    return within(key, [&] { return reader(json[key], is_new ? Origin::User : Origin::File); });
  };
  require(fields.has("updater"), "it names no updater, and the graph has none of its own");
  refuse_unsupported(json);
  if (!fields.has("regularization")) json["regularization"] = Json::array();
  groups = {{read("updater", read_updater), read("regularization", list_of(read_penalty))}};
  if (fields.has("parameterGroups")) {
    const auto read_one = [&](Json& each, Origin origin) { return read_group(each, origin, groups.front()); };
    std::ranges::move(read("parameterGroups", list_of(read_one)), std::back_inserter(groups));
  }
  for (size_t group = 0; group < groups.size(); ++group) {
    for (const std::string& weight : groups[group].weights)
      require(group_of_.emplace(weight, group).second, "parameterGroups: '{}' is listed twice", weight);
  }
  keeps_updater = (!changed.contains("updater") && !changed.contains("parameterGroups")) ||
                  updater_classes_of(old) == updater_classes_of(json);
  forget_outdated_progress(json, old, changed, keeps_updater);

  if (fields.has("gradientClipping")) clipping = read("gradientClipping", read_clipping);
  if (fields.has("gradientNormalization")) normalizations = read("gradientNormalization", list_of(read_normalization));
  if (fields.has("truncatedBptt")) truncation = read("truncatedBptt", read_truncation);
  if (fields.has("scheduledInputs")) scheduled_inputs = read("scheduledInputs", read_scheduled_inputs);
  if (fields.has("epochProgress")) epoch = read("epochProgress", read_epoch);
  if (fields.has("weightSteps")) weight_steps = read("weightSteps", read_counts);
  loss_scale = read_loss_scale(fields, changed, scales_losses);
  accumulation = read_accumulation(fields);
  minimizes = fields.flag("minimize", true);
  losses = fields.names("lossVariables");
  frozen = fields.names("frozen");
  sparse = fields.names("sparse");
  require(sparse.empty() || accumulation.steps == 1, "expected either sparse or gradientAccumulation, got both");
  for (const std::string& weight : sparse)
    require(groups[group_of(weight)].constraints.empty(), "sparse: '{}' has a constraint on all its rows", weight);
  for (const char* mapping : {"dataSetFeatureMapping", "dataSetLabelMapping"}) fields.names(mapping);
  seed = fields.count("seed", fields.has("seed") ? 0 : fresh_seed());
  progress = {fields.count("iterationCount", 0), fields.count("epochCount", 0)};
  names_anew = changed.contains("frozen") || changed.contains("sparse");
  for (const char* key : {"epochProgress", "weightSteps", "accumulatedSteps"}) json.erase(key);
  json_ = json.dump();
}

size_t TrainingConfiguration::group_of(const std::string& weight) const {
  const auto found = group_of_.find(weight);
  return found != group_of_.end() ? found->second : 0;
}

bool TrainingConfiguration::clips_elements() const {
  return clipping.value || std::ranges::count(normalizations, GradientNormalization::Kind::ClipElements,
                                              &GradientNormalization::kind) > 0;
}

std::string TrainingConfiguration::to_json() const {
  Json json = Json::parse(json_);
  json["iterationCount"] = progress.iterations;
  json["epochCount"] = progress.epochs;
  if (epoch) {
    json["epochProgress"] = {
        {"size", epoch->size}, {"steps", epoch->steps}, {"examples", epoch->examples}, {"loss", epoch->loss}};
  }
  if (loss_scale) {
    json["lossScale"] = loss_scale->value;
    json["lossScaleSteps"] = loss_scale->steps;
  }
  if (accumulation.done > 0) json["accumulatedSteps"] = accumulation.done;
  for (const auto& [weight, steps] : weight_steps) {
    if (steps != progress.iterations) json["weightSteps"][weight] = steps;
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace);
}

}  // namespace ndg::core
