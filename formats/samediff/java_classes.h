// ND4J 1.0.0-M2.1 loads a node as an object of a Java class for its op.
#pragma once

#include "ops/nd4j/encoding.h"

namespace ndg::core::samediff {

// Returns the name by which ND4J tells apart the classes that share a declarable op's hash.
std::string_view java_name(std::string_view op);

// Returns false for an op of ND4J's that has no class, or whose class fails to load.
bool java_loads(std::string_view op);

// Returns the fields that a class needs for its gradient, and does not take from the arguments.
NamedAttributes java_fields(std::string_view op, const Nd4jEncoding& call);

}  // namespace ndg::core::samediff
