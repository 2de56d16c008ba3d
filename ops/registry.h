#pragma once

#include <deque>
#include <map>
#include <string_view>
#include <unordered_map>

#include "ir/op_decl.h"
#include "ops/core/handles.h"

namespace ndg::core {

class Registry {
 public:
  // Returns the registry of the built-in ops.
  static const Registry& get();

  // The ops that are declared next belong to this dialect, whose name must outlive the registry.
  void begin_dialect(std::string_view dialect) { dialect_ = dialect; }
  OpDecl& declare(std::string name, std::string doc);
  // An internal op is found only by its handle, so no user and no file can call it.
  OpDecl& declare_internal(ops::Handle handle, std::string name, std::string doc);

  // This finds an earlier declaration while there are no indexes yet, so that a later family can build on it.
  OpDecl& declared(std::string_view name);

  const std::deque<OpDecl>& all() const { return ops_; }
  const std::deque<OpDecl>& internal() const { return internal_; }
  // These give null for an unknown op. A name or hash may be an alias's.
  const OpDecl* find(std::string_view name) const;
  const OpDecl* find_by_hash(int64_t hash) const;
  const OpDecl* find_legacy(LegacyId id) const;
  // Fails for an unknown op.
  const OpDecl& at(std::string_view name) const;
  const OpDecl& at(ops::Handle handle) const { return *by_handle_[static_cast<size_t>(handle)]; }

  // This must be called once all the ops are declared.
  void build_indexes();

 private:
  void declare_family(std::string_view name, void (*declare_ops)(Registry&));
  void index_handles();

  std::string_view dialect_;
  std::deque<OpDecl> ops_;
  std::deque<OpDecl> internal_;
  std::array<const OpDecl*, static_cast<size_t>(ops::Count)> by_handle_{};
  std::unordered_map<std::string_view, const OpDecl*> by_name_;
  std::unordered_map<int64_t, const OpDecl*> by_hash_;
  std::map<LegacyId, const OpDecl*> by_legacy_id_;
};

inline const OpDecl& declaration_of(ops::Handle handle) { return Registry::get().at(handle); }

// Returns whether the op is the built-in one of that name, and not one of another registry or a user's.
inline bool is_built_in(const OpDecl& op, std::string_view name) {
  return op.name == name && Registry::get().find(name) == &op;
}

// Returns the number by which ND4J's files name a declarable op.
int64_t nd4j_hash(std::string_view name);

}  // namespace ndg::core
