package org.ndgraph.nd4j.backend;

import org.nd4j.linalg.api.ops.Op;

/** These are the families of ND4J's ops, with the numbers that the C ABI gives them. */
enum Family {
  TRANSFORM_FLOAT(0), TRANSFORM_SAME(1), TRANSFORM_BOOL(2), TRANSFORM_STRICT(3), TRANSFORM_ANY(4), REDUCE_FLOAT(5),
  REDUCE_SAME(6), REDUCE_LONG(7), REDUCE_BOOL(8), INDEXREDUCE(9), SCALAR(10), SCALAR_BOOL(11), BROADCAST(12),
  BROADCAST_BOOL(13), PAIRWISE(14), PAIRWISE_BOOL(15), REDUCE3(16), SUMMARYSTATS(17), RANDOM(20), CUSTOM(21);

  final int number;

  Family(int number) {
    this.number = number;
  }

  static Family of(Op.Type type) {
    return type == Op.Type.VARIANCE ? SUMMARYSTATS : valueOf(type.name());
  }
}
