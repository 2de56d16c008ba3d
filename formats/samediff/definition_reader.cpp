#include "formats/samediff/array.h"
#include "formats/samediff/definitions.h"
#include "formats/samediff/node.h"
#include "formats/samediff/reader.h"
#include "libnd4j/turn.h"

namespace ndg::core::samediff {
namespace {

using flatbuffers::GetString;
using flatbuffers::VectorLength;

void check_file(bool condition, std::string_view problem) {
  if (!condition) fail(Status::BadFile, "the definition of an op is damaged: {}", problem);
}

class DefinitionReader {
 public:
  explicit DefinitionReader(const std::string& bytes) : bytes_left_(bytes.size()) {
    flatbuffers::Verifier verifier(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
    check_file(verifier.VerifyBuffer<Definition>(), "it fails FlatBuffers' verification");
    saved_ = flatbuffers::GetRoot<Definition>(bytes.data());
  }

  std::unique_ptr<UserOp> read() {
    auto op = std::make_unique<UserOp>(signature());
    const Nesting nesting;
    op->body = bodies_in(saved_->bodies(), op->declaration);
    if (saved_->gradients() != nullptr) op->gradient = bodies_in(saved_->gradients(), op->declaration);
    return op;
  }

 private:
  // Many tables can point at one long vector, so a small file could otherwise fill the memory.
  void spend(size_t bytes) {
    check_file(bytes <= bytes_left_,
               "it refers to the same data so often that reading it would take more memory than its size allows");
    bytes_left_ -= bytes;
  }

  std::string text_of(const flatbuffers::String* text) {
    spend(VectorLength(text) + 1);
    return GetString(text);
  }

  // The op's calls were checked when they were added to the graph, and each states all its attributes.
  OpDecl signature() {
    constexpr size_t kMaxAttributes = 256;
    OpDecl op{.name = text_of(saved_->name()), .doc = {}};
    for (size_t i = 0; i < VectorLength(saved_->inputs()); ++i)
      op.input_specs.push_back(optional(text_of(saved_->inputs()->Get(i)).c_str(), TypeSet::Any));
    if (saved_->is_variadic() && !op.input_specs.empty()) op.input_specs.back().arity = Arity::Variadic;
    const std::vector<int> types = elements<int>(saved_->attribute_types());
    check_file(types.size() == VectorLength(saved_->attributes()) && types.size() <= kMaxAttributes,
               "it has a wrong number of attributes");
    for (size_t i = 0; i < types.size(); ++i) {
      check_file(types[i] > 0 && types[i] <= static_cast<int>(AttributeType::Numbers), "an attribute has no type");
      op.attribute_specs.push_back(
          AttributeSpec{text_of(saved_->attributes()->Get(i)), static_cast<AttributeType>(types[i])}.optional());
    }
    return op;
  }

  std::unique_ptr<TracedBodies> bodies_in(const flatbuffers::Vector<flatbuffers::Offset<SavedBody>>* list,
                                          const OpDecl& op) {
    std::vector<TracedBody> all;
    for (size_t i = 0; i < VectorLength(list); ++i) {
      const SavedBody& saved = *list->Get(i);
      spend(VectorLength(saved.graph()) + VectorLength(saved.present()));
      Request request{read_attributes(saved.attributes(), op), {}};
      for (const bool is_present : elements<bool>(saved.present()))
        request.inputs.push_back(is_present ? std::optional(ValueInfo()) : std::nullopt);
      const std::vector<char> bytes = elements<char>(saved.graph());
      all.push_back({request.key(), read_graph({bytes.begin(), bytes.end()})});
      check_file(!all.back().graph.outputs.empty(), "it has no results");
    }
    return std::make_unique<TracedBodies>(std::move(all));
  }

  const Definition* saved_;
  size_t bytes_left_;
};

}  // namespace

OpHold read_definition(const std::string& definition) {
  static auto* const known = new std::vector<std::weak_ptr<const UserOp>>;
  const Turn turn(known);
  std::erase_if(*known, [](const std::weak_ptr<const UserOp>& each) { return each.expired(); });
  for (const std::weak_ptr<const UserOp>& each : *known) {
    if (OpHold held = each.lock(); held && held->definition == definition) return held;
  }
  std::unique_ptr<UserOp> op = DefinitionReader(definition).read();
  op->definition = definition;
  OpHold held = hold(keep(std::move(op)));
  known->push_back(held);
  return held;
}

}  // namespace ndg::core::samediff
