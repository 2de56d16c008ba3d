#include "formats/systemml/files.h"

#include <set>

#include "formats/systemml/scalars.h"
#include "libnd4j/plain_text.h"
#include "libnd4j/platform/paths.h"
#include "libnd4j/threads.h"
#include "ops/systemml/dialect.h"

namespace ndg::core::systemml {
namespace {

Value read(const Model& model, const Transfer& transfer) {
  if (!transfer.file.is_scalar) return read_matrix(transfer.file);
  const DType dtype = model.graph().values[model.find({transfer.value})[0]].dtype.value_or(DType::Float64);
  const std::string text = read_scalar(transfer.file);
  if (const std::optional<NDArray> scalar = parse_scalar(text, dtype)) return *scalar;
  fail(Status::BadFile, "{}: expected one {}, got {}", transfer.file.path.string(), dtype, excerpt(text));
}

void write(const MatrixFile& file, const Value& array) {
  create_parent_folders(file.path);
  if (!array.shape().empty()) return write_matrix(file, array);
  write_scalar(file, text_of(ArrayAccess::read(array.dense())), array.dtype());
}

}  // namespace

NamedValues run_with_files(const Model& model, const Files& files, NamedValues feeds,
                           std::vector<std::string> outputs) {
  require(!model.graph().needs_files || !files.empty(),
          "expected a plan with its files, got a copy of its graph, which has none; load the plan itself, or run this "
          "graph without files");
  const ThreadLimit limit(model.options().threads);
  for (const Transfer& transfer : files.reads) {
    if (std::ranges::count(feeds, transfer.value, &NamedValues::value_type::first) == 0)
      feeds.emplace_back(transfer.value, read(model, transfer));
  }
  if (outputs.empty()) {
    for (const ValueId id : model.graph().outputs) outputs.push_back(model.graph().values[id].name);
  }
  if (files.prints) outputs.emplace_back(kPrinted);
  const size_t given = std::set(outputs.begin(), outputs.end()).size();
  for (const Transfer& transfer : files.writes) outputs.push_back(transfer.value);

  NamedValues results = model.run(feeds, outputs);
  for (const Transfer& transfer : files.writes)
    write(transfer.file, std::ranges::find(results, transfer.value, &NamedValues::value_type::first)->second);
  results.erase(results.begin() + static_cast<ptrdiff_t>(given), results.end());
  return results;
}

}  // namespace ndg::core::systemml
