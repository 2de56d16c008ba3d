// What a declaration holds for ND4J's files and positional calls. Only ops/nd4j/ and the SameDiff format interpret it.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/binding.h"
#include "ir/value.h"

namespace ndg::core {

struct Nd4jCall;
struct Nd4jEncoding;
struct Node;

// These are the types of ND4J's numbered ops. A number is unique only within its type.
enum class LegacyType : int8_t {
  TransformFloat = 0,
  TransformSame = 1,
  TransformBool = 2,
  TransformStrict = 3,
  TransformAny = 4,
  ReduceFloat = 5,
  ReduceSame = 6,
  ReduceLong = 7,
  ReduceBool = 8,
  IndexReduce = 9,
  Scalar = 10,
  ScalarBool = 11,
  Broadcast = 12,
  BroadcastBool = 13,
  Pairwise = 14,
  PairwiseBool = 15,
  ReducePair = 16,
  SummaryStats = 17,
  Random = 20,
};
using LegacyId = std::pair<LegacyType, int64_t>;

struct Nd4jForm {
  bool is_known = true;  // ND4J can load the op from a file.
  std::vector<LegacyId> legacy_ids{};
  // If this is set, the op is saved as the declarable op of this name, and never by number.
  std::string saved_name{};
  // This names an op of the same inputs and attributes that does the same outside training.
  std::string stand_in{};
  // These adjust a call as it is bound and as it is saved, where the attributes' positions do not say it all.
  std::function<void(Nd4jCall&)> edit_call{};
  std::function<void(Nd4jEncoding&, const Node&)> edit_encoding{};
  // This adjusts an eager positional call by its arrays, of which the first is dense.
  void (*follow_arrays)(Binding&, const Values& given) = nullptr;
  // This returns whether an eager call adds to what its outputs hold, and if so prepares it to take them as inputs.
  bool (*adds_to_outputs)(Binding&) = nullptr;
};

}  // namespace ndg::core
