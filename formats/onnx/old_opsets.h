#pragma once

#include "formats/onnx/lowering.h"

namespace ndg::core::onnx {

// A node of an early opset, restated with the inputs and attributes that the dialect declares.
class OldForm {
 public:
  // It may add nodes that prepare the inputs.
  OldForm(const Lowering& at, int64_t opset);

  SavedNode saved;  // Without the attributes that have been dealt with.
  ValueIds inputs;
  NamedAttributes attributes;  // To be set besides the saved ones.

 private:
  // Removes an attribute, and gives it, or null if it is not there.
  const ndg_onnx_Attribute* take(std::string_view name);
  void restate_first_forms(int64_t opset);
  void restate_broadcast(RegionBuilder& builder);
  void restate_training(int64_t opset);
};

}  // namespace ndg::core::onnx
