#include "graph/runtime/owned_outputs.h"

#include <algorithm>

#include "graph/eager/dispatch.h"

namespace ndg::core {
namespace {

// The arrays of a sequence or a sparse matrix are not looked into.
bool may_overlap_any(const NDArray& array, const Values& values) {
  return std::ranges::any_of(values, [&](const Value& value) {
    return value.is_dense() ? array.may_overlap(value.dense()) : value.is_present() && !value.is_none();
  });
}

}  // namespace

OwnedOutputs::OwnedOutputs(const Model& model, const NamedValues& out, ValueIds& wanted) : device_(model.device()) {
  for (const auto& [name, value] : out) {
    const ValueId id = model.find({name}).front();
    const size_t index = std::ranges::find(wanted, id) - wanted.begin();
    if (index == wanted.size()) wanted.push_back(id);
    arrays_.resize(wanted.size());
    names_.resize(wanted.size());
    require(value.is_dense(), "out '{}': expected an array, got {}", name, value.describe_kind());
    require(value.dense().is_writable(), "out '{}' is read-only, or has an element in several places", name);
    require(!arrays_[index].is_present(), "out '{}' is given twice", name);
    require(!may_overlap_any(value.dense(), arrays_), "out '{}' shares memory with another, or lies among its elements",
            name);
    arrays_[index] = value;
    names_[index] = name;
  }
}

Values OwnedOutputs::apart_from(const Values& inputs) const {
  Values offered = arrays_;
  for (Value& array : offered) {
    if (array.is_present() && may_overlap_any(array.dense(), inputs)) array = {};
  }
  return offered;
}

Values OwnedOutputs::deliver(Values results) const {
  for (size_t i = 0; i < arrays_.size(); ++i) {
    if (!arrays_[i].is_present()) continue;
    require(results[i].is_dense(), "out '{}': the result is {}, and not an array", names_[i],
            results[i].describe_kind());
    require(results[i].dtype() == arrays_[i].dtype() && results[i].shape() == arrays_[i].shape(),
            "out '{}': expected {}, got {}", names_[i], type_of(results[i]), type_of(arrays_[i]));
  }
  for (size_t i = 0; i < arrays_.size(); ++i) {
    if (!arrays_[i].is_present()) continue;
    if (!results[i].dense().has_same_elements(arrays_[i].dense()))
      assign(results[i].dense(), arrays_[i].dense(), device_);
    results[i] = arrays_[i];
  }
  return results;
}

}  // namespace ndg::core
