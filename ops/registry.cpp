#include "ops/registry.h"

#include "ops/families.h"

namespace ndg::core {
namespace {

constexpr std::array<uint64_t, 256> kHashTable = [] {
  std::array<uint64_t, 256> table{};
  uint64_t state = 0x544B2FBACAAF1684;
  for (uint64_t& entry : table) {
    for (int round = 0; round < 31; ++round) {
      state ^= state >> 7;
      state ^= state << 11;
      state ^= state >> 10;
    }
    entry = state;
  }
  return table;
}();

ptrdiff_t needed_inputs(const OpDecl& op) { return std::ranges::count(op.input_specs, Arity::One, &InputSpec::arity); }

template <typename Map, typename Key>
const OpDecl* lookup(const Map& index, const Key& key) {
  const auto found = index.find(key);
  return found != index.end() ? found->second : nullptr;
}

// A core op is unknown to ND4J until ops/nd4j/core_forms.cpp lists it.
OpDecl new_op(std::string name, std::string doc, std::string_view dialect) {
  return {.name = std::move(name), .doc = std::move(doc), .dialect = dialect, .nd4j = {.is_known = dialect != "core"}};
}

}  // namespace

int64_t nd4j_hash(std::string_view name) {
  constexpr uint64_t kMultiplier = 7664345821815920749;
  uint64_t hash = 0xBB40E64DA205B064;
  for (const char letter : name) {
    hash = hash * kMultiplier ^ kHashTable.at(static_cast<unsigned char>(letter));
    hash = hash * kMultiplier ^ kHashTable[0];
  }
  return static_cast<int64_t>(hash);
}

// The registry is never destroyed, since a host's other threads may run ops while the process exits.
const Registry& Registry::get() {
  static const Registry* const built_in = [] {
    auto* registry = new Registry;
#define NDG_DECLARE(family) registry->declare_family(#family, declare_##family);
    registry->begin_dialect("core");
    NDG_CORE_FAMILIES(NDG_DECLARE)
    registry->begin_dialect("nd4j");
    NDG_ND4J_FAMILIES(NDG_DECLARE)
    registry->begin_dialect("cntk");
    NDG_CNTK_FAMILIES(NDG_DECLARE)
#undef NDG_DECLARE
    registry->build_indexes();
    registry->index_handles();
    return registry;
  }();
  return *built_in;
}

OpDecl& Registry::declare(std::string name, std::string doc) {
  return ops_.emplace_back(new_op(std::move(name), std::move(doc), dialect_));
}

OpDecl& Registry::declare_internal(ops::Handle handle, std::string name, std::string doc) {
  return internal_.emplace_back(new_op(std::move(name), std::move(doc), dialect_)).known_as(handle);
}

void Registry::declare_family(std::string_view name, void (*declare_ops)(Registry&)) {
  const size_t first = ops_.size();
  declare_ops(*this);
  for (size_t i = first; i < ops_.size(); ++i) ops_[i].family = name;
}

OpDecl& Registry::declared(std::string_view name) {
  const auto found = std::ranges::find_if(
      ops_, [&](const OpDecl& op) { return op.name == name || std::ranges::count(op.aliases, name) > 0; });
  require(found != ops_.end(), "'{}' is not declared yet", name);
  return *found;
}

void Registry::index_handles() {
  for (const std::deque<OpDecl>* list : {&ops_, &internal_}) {
    for (const OpDecl& op : *list) {
      if (!op.handle) continue;
      const OpDecl* earlier = std::exchange(by_handle_.at(static_cast<size_t>(*op.handle)), &op);
      require(earlier == nullptr, "'{}' has another op's handle", op.name);
    }
  }
  const auto* unclaimed = std::ranges::find(by_handle_, nullptr);
  require(unclaimed == by_handle_.end(), "no op is known as handle {}", unclaimed - by_handle_.begin());
}

void Registry::build_indexes() {
  for (const OpDecl& op : ops_) {
    const auto add_name = [&](const std::string& name) {
      require(by_name_.emplace(name, &op).second, "two ops are named '{}'", name);
      by_hash_.emplace(nd4j_hash(name), &op);
    };
    add_name(op.name);
    std::ranges::for_each(op.aliases, add_name);
    for (const LegacyId& id : op.nd4j.legacy_ids) {
      // Some ops of two inputs share the number of a transform of one, which is what the number alone means.
      const auto [known, is_new] = by_legacy_id_.emplace(id, &op);
      require(is_new || needed_inputs(*known->second) != needed_inputs(op), "'{}' has another op's legacy number",
              op.name);
      if (needed_inputs(op) < needed_inputs(*known->second)) known->second = &op;
    }
  }
}

const OpDecl* Registry::find(std::string_view name) const { return lookup(by_name_, name); }
const OpDecl* Registry::find_by_hash(int64_t hash) const { return lookup(by_hash_, hash); }
const OpDecl* Registry::find_legacy(LegacyId id) const { return lookup(by_legacy_id_, id); }

const OpDecl& Registry::at(std::string_view name) const {
  const OpDecl* op = find(name);
  if (op == nullptr) fail(Status::Unsupported, "unknown op '{}'", name);
  return *op;
}

}  // namespace ndg::core
