// Writes our branches and loops as ONNX's If and Loop.
#pragma once

#include "formats/onnx/writing/net.h"

namespace ndg::core::onnx {

// Adds the nodes of one of a node's regions to the Net, and returns its results. The arguments lack the captures.
using RegionWriter = std::function<Names(const Region& region, Names arguments)>;

Names write_control_flow(Net& net, const Node& node, const Names& inputs, const RegionWriter& write_region);

}  // namespace ndg::core::onnx
