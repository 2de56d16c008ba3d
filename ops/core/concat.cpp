// Concatenation along an axis.
#include "ops/autodiff/rules.h"
#include "ops/families.h"
#include "ops/sparse/rules.h"

namespace ndg::core {
namespace {

// A scalar is joined as a vector of one element.
Dims shape_as_part(const Type& part) { return part.rank() > 0 ? part.shape : Dims{1}; }

// An empty array of another shape is let through, since ND4J's graphs start their lists with one.
Types concatenated_type(const Call& call) {
  size_t model = 0;
  while (model + 1 < call.input_count() && product(call.input(model).shape) == 0) ++model;
  Dims shape = shape_as_part(call.input(model));
  const int64_t axis = checked_axis(call.integer("axis"), std::ssize(shape));
  Dim total = 0;
  for (size_t i = 0; i < call.input_count(); ++i) {
    const Dims part = shape_as_part(call.input(i));
    shape[axis] = part.size() == shape.size() ? part[axis] : 0;
    if (part != shape && product(part) == 0) continue;
    if (part.size() != shape.size()) call.expect_rank(i, std::ssize(shape));
    if (part != shape) call.expect_shape(i, shape);
    total = total + shape[axis];
  }
  shape[axis] = total;
  return {{call.common_dtype(), shape}};
}

}  // namespace

void declare_concat(Registry& registry) {
  const SampleInput block{{3, 4, 12}};
  registry.declare("concat", "The arrays, one after another along an axis. A scalar counts as a vector of one element.")
      .inputs({variadic("arrays", TypeSet::Any)})
      .attributes({attr::integer("axis", 0)})
      .kernel({.infer = concatenated_type})
      .joint_gradient(rules::concat)
      .on_sparse(sparse_rules::concat)
      .known_as(ops::concat)
      .moves_data()
      .sample({block, SampleInput{{3, 2, 12}}, block}, {{"axis", -2}});
}

}  // namespace ndg::core
