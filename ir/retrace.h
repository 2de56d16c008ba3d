#pragma once

#include "ir/builder.h"

namespace ndg::core {

// Gives the elements of a graph's computed value, which stands for an attribute.
using SizeReader = std::function<Dims(const Graph& graph, const Vars& inputs, ValueId value)>;

// Makes the calls that lead to some of a graph's values again, on another builder. An absent value stays absent.
Vars retrace(Builder& builder, const Graph& graph, const Vars& inputs, const ValueIds& wanted,
             const SizeReader& read_sizes = {});

}  // namespace ndg::core
