// The random values that random ops are written with.
#pragma once

#include "ops/registry.h"

namespace ndg::core {

// The attributes "shape" and "dtype" of a random op, and its standard variates, in the compute type of that dtype.
class Draws {
 public:
  // The formula spans "shape", if the op has that attribute. Unless "dtype" is set, it is the floating type of the
  // first input, or float32. A non-zero "seed" gives the op a stream of its own, which is the same on each run.
  Draws(Terms& x, const Call& call);

  DType dtype() const { return dtype_; }
  Generator generator() const { return generator_; }
  Expr result(const Expr& value) const { return cast(value, dtype_); }

  // In [0, 1). Elements that differ only outside `axes` get the same value.
  Expr unit(AxisSet axes = AxisSet().set()) const;
  // In [low, high), and of the result's dtype.
  Expr uniform(const Expr& low, const Expr& high) const;
  // True with probability p.
  Expr bernoulli(const Expr& p) const;
  Expr normal() const;
  Expr exponential() const;
  // A rejection sampler's value, in float64.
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

// An attribute that must lie from 0 to 1.
Expr probability(const Call& call, const char* name);

// For an op that keeps each element with the probability "p", and may then divide by that.
Masking dropout_masking(bool rescales);

// A random op, with the attribute "dtype".
OpDecl& declare_random(Registry& registry, const char* name, const char* doc);

}  // namespace ndg::core
