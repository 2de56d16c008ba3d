#pragma once

#include "formats/onnx/lowering.h"

namespace ndg::core::onnx {

// This is a node of an early opset, restated with the inputs and attributes that the dialect declares.
class OldForm {
 public:
  // Restating it may add nodes that prepare the inputs.
  OldForm(const Lowering& at, int64_t opset);

  SavedNode saved;  // It lacks the attributes that have been restated.
  ValueIds inputs;
  NamedAttributes attributes;  // These are set besides the saved ones.

 private:
  // Removes an attribute, and gives it, or null if it is not there.
  const ndg_onnx_Attribute* take(std::string_view name);
  void restate_first_forms(int64_t opset);
  void restate_broadcast(RegionBuilder& builder);
  void restate_training(int64_t opset);
};

}  // namespace ndg::core::onnx
