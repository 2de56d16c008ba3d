package org.ndgraph.nd4j.backend;

import org.bytedeco.javacpp.Pointer;
import org.nd4j.common.primitives.Pair;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.BaseOpContext;
import org.nd4j.linalg.api.ops.OpContext;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.shade.guava.primitives.Booleans;

/** Holds an op's arguments apart from the op, as SameDiff does so that threads can share a graph. */
final class Context extends BaseOpContext {
  /** Until this is set, the op draws from the thread's generator. */
  private RandomState ownRandom;

  /** Gives the call all the context's arguments but its arrays. */
  static Call withArguments(Call call, OpContext context) {
    long[] iargs = new long[context.numIArguments()];
    for (int i = 0; i < iargs.length; i++) {
      iargs[i] = context.getIArguments().get(i);
    }
    double[] targs = new double[context.numTArguments()];
    for (int i = 0; i < targs.length; i++) {
      targs[i] = context.getTArguments().get(i);
    }
    return call.iargs(iargs).targs(targs).bargs(Booleans.toArray(context.getBArguments()))
        .dargs(context.getDArguments().toArray(new DataType[0])).drawingFrom(((Context) context).random());
  }

  private RandomState random() {
    return ownRandom != null ? ownRandom : RandomState.of(Nd4j.getRandom());
  }

  @Override
  public void setRngStates(long root, long node) {
    ownRandom = new RandomState(root, node);
  }

  @Override
  public Pair<Long, Long> getRngStates() {
    return Pair.create(random().root, random().node);
  }

  @Override
  public Pointer contextPointer() {
    throw Engine.unsupported("OpContext.contextPointer");
  }

  /** The engine sees for itself which arrays overlap. */
  @Override
  public void markInplace(boolean isInPlace) {}

  /** The engine has no helpers that a caller could turn off. */
  @Override
  public void allowHelpers(boolean areAllowed) {}

  /** The engine always checks the outputs' shapes. */
  @Override
  public void shapeFunctionOverride(boolean skipsCheck) {}

  /** A context holds no native memory. */
  @Override
  public void close() {}
}
