// The ops of ai.onnx.ml. Where its specification is silent they do as ONNX Runtime does, since the converters of
// scikit-learn, XGBoost and LightGBM are written against that.
#pragma once

#include "ops/onnx/array_attributes.h"

namespace ndg::core::onnx {

// The numbers are those of TreeEnsemble's attribute.
enum class Transform : uint8_t { None, Softmax, Logistic, SoftmaxZero, Probit };

Transform transform_of(const Call& call);
// Transforms a matrix of scores. One column is only ever changed by Probit.
Var transformed(const Var& scores, Transform transform);
// Returns both classes' scores from a column for the second. Unless the transform is Logistic, the first is the second
// subtracted from `total`.
Var of_both_classes(const Var& scores, Transform transform, double total);

// Returns the first input as a matrix, in which a vector is one row.
Var feature_rows(const Inputs& x, const Call& call, DType dtype = DType::Float32);
// Returns the name of the attribute that holds a classifier's labels.
std::string_view labels_attribute(const Call& call);
// Returns a classifier's two results, from a vector of the classes that won.
Vars classified(const Var& winners, const Var& scores, const Call& call);
Var best_of(const Var& scores);

void declare_encoders(Registry& registry);
void declare_maps(Registry& registry);
void declare_svms(Registry& registry);
void declare_tree_ensembles(Registry& registry);

}  // namespace ndg::core::onnx
