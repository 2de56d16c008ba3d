#include "formats/systemml/variables.h"

#include "formats/systemml/scalars.h"

namespace ndg::core::systemml {

ValueId Variables::value_of(const Field& field) {
  constexpr std::string_view kPatch = "¶";
  const std::string& text = field.text;
  if (field.is_typed()) {
    if (!field.is_literal) return at(text);
    if (const std::optional<NDArray> literal = parse_scalar(text, dtype_named(field.value_type)))
      return constant(*literal);
    fail(Status::BadFile, "expected a literal of type {}, got {}", excerpt(field.value_type), excerpt(text));
  }
  if (text.size() > 2 * kPatch.size() && text.starts_with(kPatch) && text.ends_with(kPatch))
    return at(text.substr(kPatch.size(), text.size() - 2 * kPatch.size()));
  if (text.ends_with(".false")) return at(text.substr(0, text.rfind('.')));
  const std::string bare = text.ends_with(".true") ? text.substr(0, text.rfind('.')) : text;
  // A seed may have more digits than a double holds.
  const bool is_long = bare.size() > 15 && parse_integer(bare);
  for (const DType dtype : {is_long ? DType::Int64 : DType::Float64, DType::Bool, DType::Utf8}) {
    if (const std::optional<NDArray> literal = parse_scalar(bare, dtype)) return constant(*literal);
  }
  return kAbsent;
}

ValueId Variables::at(const std::string& name) {
  const auto found = live_.find(name);
  if (found == live_.end()) fail(Status::BadFile, "the variable {} has no value", excerpt(name));
  if (const auto read = unread_.extract(found->second))
    files_.reads.push_back({builder_.graph.values[read.key()].name, read.mapped()});
  return found->second;
}

ValueId Variables::constant(const NDArray& contents) {
  const ValueId id = builder_.add_computed();
  builder_.make_constant(id, contents);
  return id;
}

const NDArray* Variables::known(ValueId id) const {
  const Value& contents = builder_.graph.values[id].contents;
  return contents.is_dense() ? &contents.dense() : nullptr;
}

void Variables::set(const std::string& name, ValueId id) { live_[name] = last_values_[name] = id; }

// The compiler calls the file that a script reads into x "pREADx". A scalar's name is made up, so it takes its file's.
void Variables::declare_read(const std::string& name, const MatrixFile& file, DType dtype) {
  constexpr std::string_view kRead = "pREAD";
  const auto written = written_.find(file.path.lexically_normal());
  if (written != written_.end()) return set(name, written->second.first);
  const std::string stem = name.starts_with("_Var")                                ? file.path.string()
                           : name.starts_with(kRead) && name.size() > kRead.size() ? name.substr(kRead.size())
                                                                                   : name;
  const ValueId id = live_[name] = builder_.add_input(names_.make(stem));
  ValueInfo& info = builder_.graph.values[id];
  info.dtype = dtype;
  info.shape = file.is_scalar ? Dims() : Dims{file.rows.value_or(kAnySize), file.columns.value_or(kAnySize)};
  unread_[id] = file;
}

void Variables::write(ValueId id, const MatrixFile& file) { written_[file.path.lexically_normal()] = {id, file}; }

ValueId Variables::named(ValueId id, const std::string& name) {
  if (builder_.graph.values[id].name == name) return id;
  if (!builder_.graph.values[id].name.empty()) {
    builder_.node_name = name;
    id = builder_.call("identity", {id});
  }
  builder_.graph.values[id].name = names_.make(name);
  return id;
}

void Variables::finish() {
  ValueIds& outputs = builder_.graph.outputs;
  ValueId printed = kAbsent;
  if (!lines_.empty()) {
    builder_.node_name = kPrinted;
    printed = named(builder_.call("stack", lines_), std::string(kPrinted));
    require(builder_.graph.values[printed].name == kPrinted, "a plan that prints may read no variable named '{}'",
            kPrinted);
    files_.prints = true;
  }
  for (const auto& [name, last] : last_values_) {
    const ValueId id = named(last, name);
    const bool is_left = has(name) && builder_.graph.values[id].role != ValueInfo::Role::Input;
    if (is_left && written_.empty() && lines_.empty()) outputs.push_back(id);
  }
  for (const auto& [path, written] : written_) {
    outputs.push_back(named(written.first, written.second.path.string()));
    files_.writes.push_back({builder_.graph.values[outputs.back()].name, written.second});
  }
  if (files_.prints) outputs.push_back(printed);
}

}  // namespace ndg::core::systemml
