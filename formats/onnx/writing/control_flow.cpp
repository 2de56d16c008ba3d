#include "formats/onnx/writing/control_flow.h"

namespace ndg::core::onnx {
namespace {

Name as_condition(Net& net, const Name& value) {
  return net.add("Reshape", {net.cast(value, DType::Bool), net.integers({})});
}

Names write_branch(Net& net, const Node& node, const Names& inputs, const RegionWriter& write_region) {
  NodeProto branch{"If", {as_condition(net, inputs[0])}};
  for (size_t i = 0; const char* name : {"then_branch", "else_branch"}) {
    const Region& region = node.regions[i++];
    branch.attributes.emplace_back(name, net.subgraph({}, [&] {
      Names results = write_region(region, {});
      results.resize(node.outputs.size());
      return results;
    }));
  }
  return net.add(std::move(branch), node.outputs.size());
}

// ONNX's Loop tests after each trip, so the test is written twice: before the loop, and at the end of its body.
Names write_loop(Net& net, const Node& node, const Names& inputs, const RegionWriter& write_region) {
  const auto sequences = inputs.begin() + static_cast<ptrdiff_t>(node.carried);
  const bool is_scan = sequences != inputs.end();
  const auto goes_on = [&](Names values) {
    values.resize(node.carried);
    return is_scan ? net.scalar(1, DType::Bool) : as_condition(net, write_region(node.regions[1], values).front());
  };
  NodeProto loop{"Loop",
                 {is_scan ? net.add("Squeeze", {net.add("Shape", {*sequences}, {{"end", 1}})}) : "", goes_on(inputs)}};
  loop.inputs.insert(loop.inputs.end(), inputs.begin(), sequences);

  const Name trip = net.new_name("trip");
  std::vector<ValueInfo> parameters = {{.name = trip, .dtype = DType::Int64, .shape = Dims()},
                                       {.name = net.new_name("condition"), .dtype = DType::Bool, .shape = Dims()}};
  Names arguments;
  while (arguments.size() < node.carried)
    parameters.push_back({.name = arguments.emplace_back(net.new_name("carried"))});
  const size_t outputs = std::max(node.outputs.size(), node.carried);
  loop.attributes.emplace_back("body", net.subgraph(parameters, [&] {
    for (auto sequence = sequences; sequence != inputs.end(); ++sequence)
      arguments.push_back(net.add("Gather", {*sequence, trip}));
    Names results = write_region(node.regions[0], arguments);
    results.resize(outputs);
    results.insert(results.begin(), goes_on(results));
    return results;
  }));
  return net.add(std::move(loop), outputs);
}

}  // namespace

Names write_control_flow(Net& net, const Node& node, const Names& inputs, const RegionWriter& write_region) {
  return (node.kind == Node::Kind::If ? write_branch : write_loop)(net, node, inputs, write_region);
}

}  // namespace ndg::core::onnx
