// These calls describe and check ops, and load plug-ins.
#include <set>

#include "bindings/c/boundary.h"
#include "bindings/c/descriptions.h"
#include "checks/suite.h"
#include "graph/custom/user_ops.h"
#include "libnd4j/cuda_driver.h"
#include "libnd4j/platform/path.h"
#include "libnd4j/platform/shared_library.h"
#include "libnd4j/threads.h"
#include "libnd4j/turn.h"

using namespace ndg::core;

namespace {

std::string outcome_of(const checks::OpTest& test) {
  constexpr size_t kMaxListed = 3;
  const std::span<const std::string> failures = test.failures;
  if (failures.empty()) return test.skipped ? "skipped: " + *test.skipped : "passed";
  return fmt::format("failed: {}{}", fmt::join(failures.first(std::min(failures.size(), kMaxListed)), "; "),
                     failures.size() > kMaxListed ? fmt::format("; and {} more", failures.size() - kMaxListed) : "");
}

thread_local bool was_asked_for_version = false;

// The addresses cannot be compared, since on Windows a plug-in has that of its own stub, which jumps to the function.
bool is_ours(int32_t (*abi_version)()) {
  was_asked_for_version = false;
  if (abi_version != nullptr) abi_version();
  return was_asked_for_version;
}

const ndg_plugin* open_plugin(const Path& path) {
  // A bare name would be looked for on the system's paths.
  const SharedLibrary library(path.parent_path().empty() ? Path(".") / path : path);
  if (!library.is_loaded()) fail(Status::BadFile, "{}", SharedLibrary::last_error());
  const auto* plugin = static_cast<const ndg_plugin*>(library.find("ndg_plugin_entry"));
  if (plugin == nullptr) fail(Status::BadFile, "the library has no NDG_PLUGIN");
  if (plugin->abi_version < 1 || plugin->abi_version > NDG_ABI_VERSION) {
    fail(Status::Unsupported, "it was built for ABI version {}, and this ndgraph has version {}; build it again",
         plugin->abi_version, NDG_ABI_VERSION);
  }
  if (!is_ours(sized(plugin, "plugin").library))
    fail(Status::Unsupported, "it is bound to another copy of ndgraph in this process");
  return plugin;
}

}  // namespace

int32_t ndg_abi_version() {
  was_asked_for_version = true;
  return NDG_ABI_VERSION;
}

ndg_status ndg_ops_describe(const char** json) {
  return status_of([&] {
    static auto* const described = new std::set<std::string>;
    const Turn turn(described);
    *non_null(json, "json") = described->insert(describe_ops(all_named_ops())).first->c_str();
  });
}

ndg_status ndg_op_describe(const char* op, ndg_value** json) {
  return produce(json, [&] { return array_of_texts({describe_op_as_text(op_named(non_null(op, "op")))}, {}); });
}

ndg_status ndg_op_check(const char* op, const char* device, ndg_list** report) {
  return produce(report, [&] {
    const ThreadLimit limit(0);
    const OpDecl& checked = op_named(non_null(op, "op"));
    const Device where = Device::parse(device != nullptr ? device : "cpu");
    if (where.is_cuda()) cuda_driver(where);
    NamedValues lines;
    for (const checks::Check& check : checks::all_checks()) {
      checks::OpTest test(checked, where);
      if (checked.is_beyond_arrays()) {
        test.skipped = "the op works on lists or sparse matrices, and samples are arrays";
      } else {
        check.run(test);
      }
      lines.emplace_back(check.name, array_of_texts({outcome_of(test)}, {}));
    }
    return lines;
  });
}

ndg_status ndg_plugin_load(const char* path) {
  return status_of([&] {
    static auto* const loaded = new std::set<const ndg_plugin*>;
    const Turn turn(loaded);
    with_context([name = non_null(path, "path")] { return fmt::format("plug-in '{}'", name); },
                 [&] {
                   const ndg_plugin* plugin = open_plugin(path);
                   if (loaded->contains(plugin)) return;
                   publish_all_or_none([&] { call_host(non_null(plugin->declare, "declare")); });
                   loaded->insert(plugin);
                 });
  });
}
