#include "formats/samediff/writer.h"

#include <algorithm>
#include <ranges>

#include "formats/dl4j/archive.h"
#include "formats/endings.h"
#include "formats/samediff/dialects.h"
#include "formats/samediff/frames.h"
#include "formats/samediff/node_writer.h"
#include "formats/samediff/sparse_constants.h"
#include "graph/build/unique_names.h"
#include "libnd4j/platform/files.h"

namespace ndg::core::samediff {
namespace {

using flatbuffers::Offset;
using Role = ValueInfo::Role;

// Without this, a file would look like one of the 2018 schema.
constexpr int kNoDevice = -1;

size_t bytes_of_arrays(const Graph& graph) {
  size_t bytes = 0;
  const auto add = [&](const NDArray& array) { bytes += array.count() * size_of(array.dtype()); };
  for (const ValueInfo& value : graph.values) {
    if (value.contents.is_present()) add(value.contents.dense());
  }
  for (const UpdaterState& state : graph.updater_states) std::ranges::for_each(std::views::values(state.arrays), add);
  return bytes;
}

// Regions' constants are among the graph's once they are frames.
FramedGraph framed(const Graph& graph) {
  FramedGraph flat = lower_to_frames(graph);
  flat.graph = with_sparse_constants_in_parts(std::move(flat.graph));
  return flat;
}

class Writer {
 public:
  Writer(FramedGraph framed, std::vector<SavedOp> defined)
      : defined_(std::move(defined)),
        graph_(std::move(framed.graph)),
        waits_(std::move(framed.waits)),
        array_bytes_(bytes_of_arrays(graph_)),
        out_((appends() ? 0 : array_bytes_) + (size_t{1} << 20)),
        arrays_(out_, appends()),
        node_writer_(out_, arrays_, graph_, defined_),
        ids_(graph_.values.size()),
        positions_(graph_.values.size()) {}

  // The pieces of the file last as long as this does.
  std::vector<std::string_view> write() {
    name_values();
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      const ValueInfo& value = graph_.values[id];
      if (value.role == Role::Input || value.contents.is_present()) add_variable(id, {++last_id_, 0});
    }
    const int first_node = last_id_ + 1;
    for (const Node& node : graph_.nodes) {
      ++last_id_;
      for (int i = 0; i < std::ssize(node.outputs); ++i) add_variable(node.outputs[i], {last_id_, i});
    }
    for (int id = first_node; const Node& node : graph_.nodes)
      with_context([&] { return node.describe(); }, [&] { add_node(node, id++); });
    finish();
    std::vector<std::string_view> pieces = arrays_.appended();
    pieces.emplace(pieces.begin(), reinterpret_cast<const char*>(out_.GetBufferPointer()), out_.GetSize());
    if (appends()) obstacles_.emplace_back("the file's size, which is past 2 GiB");
    return pieces;
  }

  const std::vector<std::string>& obstacles() const { return obstacles_; }

 private:
  bool appends() const { return array_bytes_ > kMaxInlineBytes - (size_t{1} << 25); }

  // The first of equal names keeps it, as it is the one that a run finds.
  void name_values() {
    std::vector<bool> keeps;
    keeps.reserve(graph_.values.size());
    for (const ValueInfo& value : graph_.values) keeps.push_back(!value.name.empty() && names_.claim(value.name));
    for (Node& node : graph_.nodes) {
      const std::string stem = node.name.empty() ? node.op->name : node.name;
      const bool shares_name =
          !node.outputs.empty() && keeps[node.outputs[0]] && graph_.values[node.outputs[0]].name == stem;
      node.name = shares_name ? stem : names_.make(stem);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (!keeps[node.outputs[i]])
          graph_.values[node.outputs[i]].name = i == 0 ? node.name : names_.make(fmt::format("{}.{}", node.name, i));
        keeps[node.outputs[i]] = true;
      }
    }
    for (size_t id = 0; id < keeps.size(); ++id) {
      ValueInfo& value = graph_.values[id];
      if (!keeps[id] && value.role != Role::Computed)
        value.name = names_.make(value.name.empty() ? "constant" : value.name);
    }
  }

  void add_variable(ValueId id, std::pair<int, int> own_id) {
    constexpr std::array kTypes = {VariableType::Placeholder, VariableType::Constant, VariableType::Trainable,
                                   VariableType::Computed};
    const ValueInfo& value = graph_.values[id];
    ids_[id] = own_id;
    positions_[id] = static_cast<int32_t>(variables_.size());
    const bool has_contents = value.contents.is_present();
    const Shape sizes = to_shape(value.shape.value_or(Dims()));
    const std::vector<int64_t> shape(sizes.begin(), sizes.end());
    const auto array = has_contents ? arrays_.write(value.contents.dense()) : 0;
    variables_.push_back(CreateFlatVariableDirect(out_, pair_of(id), value.name.c_str(),
                                                  value.dtype ? static_cast<int8_t>(*value.dtype) : int8_t{0},
                                                  value.shape && value.role != Role::Computed ? &shape : nullptr, array,
                                                  kNoDevice, kTypes.at(static_cast<size_t>(value.role))));
    if (value.shape && !has_contents)
      shapes_.push_back(CreateDeclaredShape(out_, out_.CreateString(value.name), out_.CreateVector(shape),
                                            out_.CreateVectorOfStrings(value.size_names)));
    if (const Container& container = value.container; container != Container())
      containers_.push_back(CreateDeclaredContainerDirect(out_, value.name.c_str(),
                                                          static_cast<uint8_t>(container.kind), container.is_optional,
                                                          static_cast<int8_t>(container.key_dtype)));
    if (value.dtype && (is_storage_only(*value.dtype) ||
                        (has_contents && (value.dtype == DType::UInt32 || value.dtype == DType::UInt64))))
      obstacles_.push_back(fmt::format("variable '{}' ({})", value.name, *value.dtype));
  }

  Offset<IntPair> pair_of(ValueId id) { return CreateIntPair(out_, ids_[id].first, ids_[id].second); }

  Offset<flatbuffers::Vector<Offset<flatbuffers::String>>> names_of(const ValueIds& ids) {
    std::vector<std::string> names;
    for (const ValueId id : ids) names.push_back(graph_.values[id].name);
    return out_.CreateVectorOfStrings(names);
  }

  ValueId add_constant(const std::string& name, const NDArray& contents) {
    const ValueId id =
        graph_.add_value({names_.make(name), Role::Constant, contents.dtype(), to_dims(contents.shape()), contents});
    ids_.emplace_back();
    positions_.emplace_back();
    add_variable(id, {++last_id_, 0});
    return id;
  }

  void add_node(const Node& node, int id) {
    const NodeFields fields = node_writer_.write(node, id);
    const Nd4jEncoding& call = fields.call;
    std::vector<Offset<IntPair>> inputs;
    for (const int input : call.inputs)
      inputs.push_back(pair_of(
          input >= 0 ? input
                     : add_constant(node.name + "/argument", call.constants.at(Nd4jEncoding::kFirstConstant - input))));
    std::vector<int32_t> positions;
    std::vector<int8_t> dtypes;
    ValueIds awaited;
    for (const ValueId output : node.outputs) {
      positions.push_back(positions_[output]);
      const std::optional<DType> dtype = graph_.values[output].dtype;
      dtypes.push_back(dtype ? static_cast<int8_t>(*dtype) : int8_t{0});
      if (const auto wait = waits_.find(output); wait != waits_.end()) awaited.push_back(wait->second);
    }
    std::vector<double> targs;
    std::ranges::transform(call.targs, std::back_inserter(targs), &Scalar::to_double);
    std::vector<int8_t> dargs;
    dargs.reserve(call.dargs.size());
    for (const DType dtype : call.dargs) dargs.push_back(static_cast<int8_t>(dtype));
    nodes_.push_back(CreateFlatNode(
        out_, id, out_.CreateString(node.name), fields.op_type, fields.op_number, out_.CreateVector(fields.properties),
        0, out_.CreateVector(inputs), out_.CreateVector(positions), out_.CreateVector(targs),
        out_.CreateVector(call.iargs), out_.CreateVector(call.bargs), out_.CreateVector(fields.dimensions), kNoDevice,
        0, 0, names_of(node.outputs), out_.CreateSharedString(fields.op_name), out_.CreateVector(dtypes), fields.scalar,
        awaited.empty() ? 0 : names_of(awaited), 0, 0, out_.CreateVector(dargs),
        out_.CreateVectorOfStrings(fields.sargs)));
    if (!fields.own.IsNull()) own_nodes_.push_back(fields.own);
    if (!fields.is_for_nd4j) {
      obstacles_.push_back(node.describe());
    } else if (std::ranges::count(dtypes, 0) > 0) {
      obstacles_.push_back(node.describe() + ", whose dtype is not known");
    }
  }

  std::vector<Offset<SavedUpdaterState>> write_updater_states() {
    std::vector<Offset<SavedUpdaterState>> states;
    for (const auto& [weight, arrays] : graph_.updater_states) {
      std::vector<Offset<flatbuffers::String>> keys;
      std::vector<Offset<FlatArray>> values;
      for (const auto& [key, array] : arrays) {
        keys.push_back(out_.CreateString(key));
        values.push_back(arrays_.write(array));
      }
      states.push_back(CreateSavedUpdaterStateDirect(out_, weight.c_str(), &keys, &values));
    }
    return states;
  }

  Offset<SavedMetadata> write_metadata(const Metadata& metadata) {
    std::vector<std::string> domains;
    std::vector<int64_t> versions;
    for (const auto& [domain, version] : metadata.opsets) {
      domains.push_back(domain);
      versions.push_back(version);
    }
    std::vector<std::string> properties;
    for (const auto& [key, value] : metadata.properties) properties.insert(properties.end(), {key, value});
    return CreateSavedMetadata(out_, out_.CreateString(metadata.producer), out_.CreateString(metadata.producer_version),
                               out_.CreateString(metadata.domain), out_.CreateString(metadata.description),
                               out_.CreateString(metadata.graph_name), metadata.version,
                               out_.CreateVectorOfStrings(domains), out_.CreateVector(versions),
                               out_.CreateVectorOfStrings(properties));
  }

  Offset<flatbuffers::Vector<uint8_t>> write_bytes(std::string_view bytes) {
    return out_.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  }

  void finish() {
    constexpr int8_t kVariableSpace = 3;
    const std::vector<Offset<SavedUpdaterState>> states = write_updater_states();
    const std::string& training = graph_.training_configuration;
    std::vector<Offset<NestedDefinition>> definitions;
    definitions.reserve(defined_.size());
    for (const auto& [op, bytes] : defined_)
      definitions.push_back(CreateNestedDefinition(
          out_, out_.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size())));
    const auto extension = CreateExtension(
        out_, kFormatVersion, 1, names_of(graph_.outputs), out_.CreateVector(shapes_), out_.CreateVector(own_nodes_),
        out_.CreateVector(definitions), graph_.needs_files, containers_.empty() ? 0 : out_.CreateVector(containers_),
        graph_.metadata ? write_metadata(*graph_.metadata) : 0,
        graph_.dl4j_source ? write_bytes(graph_.dl4j_source->archive) : 0);
    out_.Finish(CreateFlatGraph(out_, 0, out_.CreateVector(variables_), out_.CreateVector(nodes_),
                                out_.CreateVector(std::vector<Offset<IntPair>>()),
                                CreateFlatConfiguration(out_, 0, 0, 0, kVariableSpace, true), names_of(graph_.inputs),
                                names_of(graph_.losses), training.empty() ? 0 : out_.CreateString(training),
                                states.empty() ? 0 : out_.CreateVector(states), extension));
    auto* table = reinterpret_cast<flatbuffers::Table*>(
        const_cast<Extension*>(GetFlatGraph(out_.GetBufferPointer())->extension()));
    table->SetField<uint32_t>(Extension::VT_GRAPH_BYTES, out_.GetSize());
  }

  std::vector<SavedOp> defined_;
  Graph graph_;
  std::multimap<ValueId, ValueId> waits_;
  size_t array_bytes_;
  flatbuffers::FlatBufferBuilder out_;
  ArrayWriter arrays_;
  NodeWriter node_writer_;
  UniqueNames names_;
  int last_id_ = 0;
  std::vector<std::pair<int, int>> ids_;
  std::vector<int32_t> positions_;
  std::vector<Offset<FlatVariable>> variables_;
  std::vector<Offset<FlatNode>> nodes_;
  std::vector<Offset<DeclaredShape>> shapes_;
  std::vector<Offset<DeclaredContainer>> containers_;
  std::vector<Offset<OwnNode>> own_nodes_;
  std::vector<std::string> obstacles_;
};

}  // namespace

std::vector<std::string> write_graph(const Graph& graph, const Path& path) {
  check_ending(path, ".fb");
  Writer writer(framed(graph), define_users_ops(graph));
  write_file(path, writer.write());
  return writer.obstacles();
}

std::string graph_to_bytes(const Graph& graph) {
  Writer writer(framed(graph), define_users_ops(graph));
  std::string bytes;
  for (const std::string_view piece : writer.write()) bytes += piece;
  return bytes;
}

}  // namespace ndg::core::samediff
