#include "formats/samediff/verify.h"

#include <algorithm>

#include "formats/identify.h"
#include "formats/samediff/dialects.h"
#include "libnd4j/error.h"

namespace ndg::core::samediff {
namespace {

using flatbuffers::Table;
using flatbuffers::Verifier;
using Tables = flatbuffers::Vector<flatbuffers::Offset<Table>>;

Verifier verifier_of(const std::string& bytes) {
  Verifier::Options options;
  // A table takes four bytes or more. To visit more than that, a file must point at the same ones again and again.
  const size_t size = std::min<size_t>(bytes.size(), FLATBUFFERS_MAX_BUFFER_SIZE - 1);
  options.max_tables = size / 4 + 1;
  return Verifier(reinterpret_cast<const uint8_t*>(bytes.data()), size, options);
}

// Says whether the file starts as a FlatBuffer with a table at its root does, whatever follows.
bool starts_like_a_graph(const std::string& bytes) {
  constexpr uint32_t kFarthestRoot = 256;
  if (bytes.size() < sizeof(uint32_t)) return false;
  const auto root = flatbuffers::ReadScalar<uint32_t>(bytes.data());
  return root % 4 == 0 && root >= 8 && root <= kFarthestRoot;
}

// The 2018 schema used other slots, and nothing in a file says so. Its variables lack the two that ND4J now always
// fills. Only their vtables are read, with bounds checks.
bool has_2018_schema(const std::string& bytes) {
  Verifier verifier = verifier_of(bytes);
  if (verifier.VerifyOffset<flatbuffers::uoffset_t>(0) == 0) return false;
  const auto* root = flatbuffers::GetRoot<Table>(bytes.data());
  const auto list = [&](flatbuffers::voffset_t slot) {
    const Tables* tables = root->VerifyOffset(verifier, slot) ? root->GetPointer<const Tables*>(slot) : nullptr;
    return verifier.VerifyVector(tables) && tables != nullptr && !tables->empty() ? tables : nullptr;
  };
  const Tables* variables = root->VerifyTableStart(verifier) ? list(FlatGraph::VT_VARIABLES) : nullptr;
  if (variables == nullptr) return false;
  bool has_device = false;
  for (const Table* variable : *variables) {
    if (!variable->VerifyTableStart(verifier) || !verifier.EndTable() ||
        variable->CheckField(FlatVariable::VT_VARIABLE_TYPE))
      return false;
    has_device = has_device || variable->CheckField(FlatVariable::VT_DEVICE);
  }
  return !has_device || list(FlatGraph::VT_NODES) != nullptr;
}

}  // namespace

const FlatGraph& verified_graph(const std::string& bytes) {
  if (const std::optional<std::string> other = identify(bytes))
    fail(Status::BadFile, "not a SameDiff graph, an ONNX model or a SystemML plan, but {}", *other);
  if (has_2018_schema(bytes)) {
    fail(Status::BadFile,
         "the graph was saved by ND4J before 2019, in the 2018 schema; re-export it with a current version");
  }
  Verifier verifier = verifier_of(bytes);
  if (!VerifyFlatGraphBuffer(verifier)) {
    if (!starts_like_a_graph(bytes))
      fail(Status::BadFile, "not a SameDiff graph or an ONNX model, or one whose start is damaged");
    fail(Status::BadFile, "the SameDiff graph is truncated or damaged: its {} bytes fail FlatBuffers' verification",
         bytes.size());
  }
  const FlatGraph& graph = *GetFlatGraph(bytes.data());
  if (graph.variables() == nullptr)
    fail(Status::BadFile, "not a SameDiff graph, or a damaged one: it has no list of variables");
  if (graph.extension() != nullptr && graph.extension()->version() > kFormatVersion) {
    fail(Status::Unsupported, "the graph is in format version {}, and this ndgraph reads up to {}; upgrade it",
         graph.extension()->version(), kFormatVersion);
  }
  return graph;
}

}  // namespace ndg::core::samediff
