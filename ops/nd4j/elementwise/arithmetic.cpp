// ND4J's numbered ops whose second operand runs along chosen axes of the first.
#include "ops/axes.h"
#include "ops/compose.h"
#include "ops/families.h"

namespace ndg::core {
namespace {

struct Form {
  const char* name;
  const char* general;
  LegacyType type;
  int number;
};

Var stretched_operand(const Inputs& x, const Call& call) {
  if (!call.has("axes")) return x[1];
  const Dims shape = with_ones_at(x[0].shape(), ~checked_axes(call.integers("axes"), x[0].rank()));
  require(product(shape) == product(x[1].shape()), "input 'y': expected {} elements for the axes {} of {}, got {}",
          product(shape), call.sizes("axes"), x[0].shape(), x[1].shape());
  return reshape(x[1], shape);
}

}  // namespace

void declare_nd4j_arithmetic(Registry& registry) {
  using enum LegacyType;
  for (const Form& form :
       std::initializer_list<Form>{{"broadcastadd", "add", Broadcast, 0},
                                   {"broadcastsub", "subtract", Broadcast, 1},
                                   {"broadcastmul", "multiply", Broadcast, 2},
                                   {"broadcastdiv", "divide", Broadcast, 3},
                                   {"broadcastrdiv", "reversedivide", Broadcast, 4},
                                   {"broadcastrsub", "reversesubtract", Broadcast, 5},
                                   {"broadcastcopy", "assign", Broadcast, 6},
                                   {"broadcast_min", "minimum", Broadcast, 13},
                                   {"broadcast_max", "maximum", Broadcast, 14},
                                   {"broadcast_amin", "amin_pairwise", Broadcast, 15},
                                   {"broadcast_amax", "amax_pairwise", Broadcast, 16},
                                   {"broadcast_equalto", "equals", BroadcastBool, 0},
                                   {"broadcast_greaterthan", "greater", BroadcastBool, 1},
                                   {"broadcast_lessthan", "less", BroadcastBool, 2},
                                   {"broadcast_greaterthanorequal", "greater_equal", BroadcastBool, 4},
                                   {"broadcast_notequal", "not_equals", BroadcastBool, 6},
                                   {"broadcast_lessthanorequal", "less_equal", BroadcastBool, 11}}) {
    registry.declare(form.name, fmt::format("{}, with y along some axes of x.", form.general))
        .inputs({"x", "y"})
        .attributes({attr::integers("axes").iargs().optional()})
        .composite([general = form.general](const Inputs& x, const Call& call) {
          return invoke(general, {x[0], stretched_operand(x, call)});
        })
        .legacy(form.type, form.number)
        .not_in_nd4j()
        .sample({SampleInput{{3, 5, 12}, 1, 9}, SampleInput{{3, 12}, 1, 9}}, {{"axes", Axes{0, 2}}});
  }
}

}  // namespace ndg::core
