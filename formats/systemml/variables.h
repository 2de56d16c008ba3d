#pragma once

#include <map>

#include "formats/systemml/files.h"
#include "formats/systemml/instructions.h"
#include "graph/build/region_builder.h"
#include "graph/build/unique_names.h"

namespace ndg::core::systemml {

// This tracks what a plan's names stand for as its instructions are read, and in the end names the graph's values.
class Variables {
 public:
  Variables(RegionBuilder& builder, Files& files) : builder_(builder), files_(files) {}

  // Returns a variable, or a literal. A bare field that is no variable is the first of a number, a flag and text that
  // it can be.
  ValueId value_of(const Field& field);
  ValueId at(const std::string& name);
  bool has(const std::string& name) const { return live_.contains(name); }
  ValueId constant(const NDArray& contents);
  // Returns null unless the value is a literal.
  const NDArray* known(ValueId id) const;

  void set(const std::string& name, ValueId id);
  void remove(const std::string& name) { live_.erase(name); }
  // The variable becomes an input, whose file is read only if it is used.
  void declare_read(const std::string& name, const MatrixFile& file, DType dtype);
  void write(ValueId id, const MatrixFile& file);
  void print(ValueId line) { lines_.push_back(line); }

  // The outputs are what is written and printed, or if there is none, the variables that are left.
  void finish();

 private:
  ValueId named(ValueId id, const std::string& name);

  RegionBuilder& builder_;
  Files& files_;
  UniqueNames names_;
  std::map<std::string, ValueId> live_;
  std::map<ValueId, MatrixFile> unread_;
  std::map<std::string, ValueId> last_values_;
  std::map<Path, std::pair<ValueId, MatrixFile>> written_;
  ValueIds lines_;
};

}  // namespace ndg::core::systemml
