// These make the inputs of the samples of ONNX's and SystemML's ops.
#pragma once

#include "ir/op_decl.h"

namespace ndg::core {

// The suite tries these in each floating type.
inline SampleInput floats(Shape shape, double low = -4, double high = 4) { return {std::move(shape), low, high}; }
inline SampleInput int64s(Shape shape, double low, double high) { return {std::move(shape), low, high, DType::Int64}; }
inline SampleInput uint8s(Shape shape, double high = 256) { return {std::move(shape), 0, high, DType::UInt8}; }
inline SampleInput bools(Shape shape) { return {std::move(shape), 0, 2, DType::Bool}; }

// An input that stands for an attribute must agree with the sample's value of that attribute, so it cannot be random.
inline SampleInput all_equal(Shape shape, double value, DType dtype = DType::Int64) {
  return {std::move(shape), value, value, dtype};
}

// A sample of an element-wise op stays where the op and its derivatives are finite.
enum class SampleRange : uint8_t { Reals, WithinOne, AboveOne, Integers, Booleans };

inline SampleInput drawn_from(SampleRange range, Shape shape) {
  switch (range) {
    case SampleRange::WithinOne: return floats(std::move(shape), -0.9, 0.9);
    case SampleRange::AboveOne: return floats(std::move(shape), 1.5, 4);
    case SampleRange::Integers: return int64s(std::move(shape), -4, 4);
    case SampleRange::Booleans: return bools(std::move(shape));
    default: return floats(std::move(shape));
  }
}

}  // namespace ndg::core
