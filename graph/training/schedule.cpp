#include "graph/training/schedule.h"

#include <charconv>
#include <cmath>
#include <map>

#include "graph/training/fields.h"

namespace ndg::core {
namespace {

// A curve is a function of the count of iterations or epochs.
using Curve = std::function<double(double)>;

Curve exponential(Fields& fields) {
  return [first = fields.number("initialValue"), gamma = fields.number("gamma")](double n) {
    return first * std::pow(gamma, n);
  };
}

Curve inverse(Fields& fields) {
  return [first = fields.number("initialValue"), gamma = fields.number("gamma"),
          power = fields.number("power")](double n) { return first / std::pow(1 + gamma * n, power); };
}

Curve step(Fields& fields) {
  return [first = fields.number("initialValue"), decay = fields.number("decayRate"),
          length = fields.positive("step")](double n) { return first * std::pow(decay, std::floor(n / length)); };
}

Curve sigmoid(Fields& fields) {
  return [top = fields.number("initialValue"), gamma = fields.number("gamma"),
          middle = static_cast<double>(fields.count("stepSize"))](double n) {
    return top / (1 + std::exp(-gamma * (n - middle)));
  };
}

// This schedule grows, as ND4J's does.
Curve poly(Fields& fields) {
  return [first = fields.number("initialValue"), power = fields.number("power"),
          end = static_cast<double>(fields.count("maxIter"))](double n) {
    return n < end ? first * std::pow(1 + n / end, power) : 0;
  };
}

Curve map(Fields& fields) {
  std::map<double, double> values;
  within("values", [&] {
    Json& object = fields.at("values");
    Fields entries(object, fields.origin());
    for (const auto& [key, value] : object.items()) {
      int32_t from = 0;
      const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), from);
      require(error == std::errc() && end == key.data() + key.size(), "expected whole numbers for keys, got {:?}", key);
      values[from] = entries.number(key);
    }
    require(values.contains(0), "expected a value for 0");
  });
  return [values](double n) { return std::prev(values.upper_bound(n))->second; };
}

Curve cycle(Fields& fields) {
  const double low = fields.number("initialLearningRate");
  const double high = fields.number("maxLearningRate");
  const int64_t length = fields.count("cycleLength");
  fields.positive("cycleLength");
  const int64_t annealing = fields.count("annealingLength", length / 10);
  const auto half = static_cast<double>(fields.count("stepSize", (length - annealing) / 2));
  // ND4J writes this too, though it follows from the others.
  const double increment = (high - low) / half;
  if (fields.has("increment") && fields.origin() == Origin::User) {
    require(std::abs(fields.number("increment") - increment) <= 1e-6 * std::abs(increment),
            "increment: expected {}, as the rates and stepSize give, got {}", increment, fields.number("increment"));
  }
  return [=, decay = fields.number("annealingDecay", 0.1)](double n) {
    const double position = std::fmod(n, length);
    if (position >= 2 * half) return low * std::pow(decay, position - static_cast<double>(length - annealing));
    return high - (high - low) * std::abs(position - half) / half;
  };
}

Schedule ramp(Fields& fields) {
  fields.count("numIter");
  return [base = within("baseSchedule", [&] { return read_schedule(fields.at("baseSchedule"), fields.origin()); }),
          length = fields.positive("numIter")](const Progress& now) {
    return base(now) * std::min(1.0, static_cast<double>(now.iterations + 1) / length);
  };
}

Schedule over_time(Fields& fields, const Curve& curve) {
  const Json& unit = fields.at("scheduleType");
  require(unit == "ITERATION" || unit == "EPOCH", "scheduleType: expected ITERATION or EPOCH, got {}", excerpt(unit));
  return [curve, counts_epochs = unit == "EPOCH"](const Progress& now) {
    return curve(static_cast<double>(counts_epochs ? now.epochs : now.iterations));
  };
}

}  // namespace

Schedule fixed_schedule(double value) {
  return [value](const Progress&) { return value; };
}

Schedule read_schedule(Json& json, Origin origin) {
  constexpr std::array<std::string_view, 9> kClasses = {"Exponential", "Inverse", "Step", "Sigmoid", "Poly",
                                                        "Map",         "Cycle",   "Ramp", "Fixed"};
  constexpr std::array kCurves = {exponential, inverse, step, sigmoid, poly, map, cycle};
  if (json.is_number()) json = {{"@class", "Fixed"}, {"value", json}};
  Fields fields(json, origin);
  const size_t kind = fields.choose_class("schedule", kClasses, "Schedule");
  if (kind < kCurves.size() && !fields.has("scheduleType")) json["scheduleType"] = "ITERATION";
  Schedule schedule = kind < kCurves.size()         ? over_time(fields, kCurves.at(kind)(fields))
                      : kClasses.at(kind) == "Ramp" ? ramp(fields)
                                                    : fixed_schedule(fields.number("value"));
  fields.refuse_unread();
  return schedule;
}

}  // namespace ndg::core
