// The random values that random ops are written with.
#pragma once

#include "ops/registry.h"

namespace ndg::core {

// Holds the attributes "shape" and "dtype" of a random op, and its standard variates, in the compute type of that
// dtype.
class Draws {
 public:
  // The formula spans "shape", if the op has that attribute. Unless "dtype" is set, the dtype is the floating type of
  // the first input, or float32. A non-zero "seed" gives the op a stream of its own, which is the same on each run.
  Draws(Terms& x, const Call& call);

  DType dtype() const { return dtype_; }
  Generator generator() const { return generator_; }
  Expr result(const Expr& value) const { return cast(value, dtype_); }

  // The value is uniform in [0, 1). Elements that differ only outside `axes` get the same value.
  Expr unit(AxisSet axes = AxisSet().set()) const;
  // The value is uniform in [low, high), and of the result's dtype.
  Expr uniform(const Expr& low, const Expr& high) const;
  // The value is true with probability p.
  Expr bernoulli(const Expr& p) const;
  Expr normal() const;
  Expr exponential() const;
  // Returns a rejection sampler's value, in float64.
  template <typename... Parameters>
  Expr sample(Primitive sampler, const Parameters&... parameters) const {
    return Formula::draw(sampler, DType::Float64, {x_.position(), parameters...});
  }

 private:
  DType real() const { return is_floating(dtype_) ? compute_type(dtype_) : DType::Float64; }
  Expr unit_at(const Expr& position) const;
  Expr nd4j_normal() const;

  Terms& x_;
  DType dtype_;
  Generator generator_;
};

// Reads an attribute that must lie from 0 to 1.
Expr probability(const Call& call, const char* name);

// This serves an op that keeps each element with the probability "p", and may then divide by that.
Masking dropout_masking(bool rescales);

// Declares a random op, with the attribute "dtype".
OpDecl& declare_random(Registry& registry, const char* name, const char* doc);

}  // namespace ndg::core
