package org.ndgraph.nd4j.backend;

import java.util.Arrays;
import java.util.Objects;
import java.util.Set;
import java.util.function.UnaryOperator;
import org.nd4j.common.base.Preconditions;
import org.nd4j.common.util.ArrayUtil;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.BaseReduceOp;
import org.nd4j.linalg.api.ops.BroadcastOp;
import org.nd4j.linalg.api.ops.IndexAccumulation;
import org.nd4j.linalg.api.ops.Op;
import org.nd4j.linalg.api.ops.OpContext;
import org.nd4j.linalg.api.ops.RandomOp;
import org.nd4j.linalg.api.ops.ReduceOp;
import org.nd4j.linalg.api.ops.ScalarOp;
import org.nd4j.linalg.api.ops.TransformOp;
import org.nd4j.linalg.api.ops.impl.summarystats.Variance;
import org.nd4j.linalg.api.ops.impl.transforms.comparison.Eps;
import org.nd4j.linalg.api.shape.Shape;
import org.nd4j.linalg.factory.Nd4j;

/** Runs one call of an op that ND4J knows by its family and number. Its inputs are x and y, and its output is z. */
final class LegacyOp {
  private static final int COPY = 1;
  private static final int NOT_EQUAL = 6;
  private static final String LINE_SEARCH = "org.deeplearning4j.optimize.solvers.BackTrackLineSearch";
  private static final int CALLER_DEPTH = 7;
  /** The Gaussian and binomial distributions are given z as x, and as y unless that holds parameters. */
  private static final Set<Integer> PARAMETERS_IN_Y = Set.of(6, 8, 9, 10, 11);

  private final Op op;
  private final OpContext context;
  private final INDArray x;
  private final INDArray y;
  private INDArray z;

  /** The arrays are the context's, unless that is null. */
  LegacyOp(Op op, OpContext context) {
    this.op = op;
    this.context = context;
    x = context != null ? context.getInputArray(0) : op.x();
    y = context != null ? context.getInputArray(1) : op.y();
    z = context != null ? context.getOutputArray(0) : op.z();
  }

  INDArray run() {
    if (op instanceof RandomOp) {
      return draw(RandomState.of(Nd4j.getRandom()));
    }
    Preconditions.checkNotNull(x, "%s: the input x is null", op.getClass());
    if (op instanceof ScalarOp) {
      withScalar((ScalarOp) op);
    } else if (op instanceof TransformOp) {
      transform((TransformOp) op);
    } else if (op instanceof ReduceOp) {
      reduce((ReduceOp) op);
    } else if (op instanceof IndexAccumulation) {
      findIndex((IndexAccumulation) op);
    } else if (op instanceof BroadcastOp) {
      broadcast((BroadcastOp) op);
    } else {
      throw Engine.unsupported("the op " + op.getClass().getName());
    }
    return z;
  }

  INDArray draw(RandomState state) {
    Preconditions.checkArgument(z != null && z.isR(), "%s: expected a floating array z", op.getClass());
    INDArray[] inputs = PARAMETERS_IN_Y.contains(op.opNum()) ? present(y != z ? y : (INDArray) null) : present(x, y);
    if (z.isEmpty()) {
      return z;
    }
    // ND4J draws in the order of memory if all the arrays have the same one, and else in C order.
    boolean isInFOrder = isInFOrder(z) && Arrays.stream(inputs).allMatch(LegacyOp::isInFOrder);
    UnaryOperator<INDArray> inOrder = array -> isInFOrder ? array.transpose() : array;
    INDArray output = inOrder.apply(z);
    Arrays.setAll(inputs, i -> shapedLike(inOrder.apply(inputs[i]), output));
    call(Family.RANDOM).inputs(inputs).iargs(output.shape()).dargs(z.dataType()).drawingFrom(state).into(output);
    return z;
  }

  private void transform(TransformOp transform) {
    if (z == null) {
      setOutput(Nd4j.createUninitialized(context != null ? transform.resultType(context) : transform.resultType(),
          x.shape()));
    }
    transform.validateDataTypes(context, false);
    Family family = Family.of(transform.getOpType());
    if (z.isEmpty()) {
      return;
    }
    if (family == Family.PAIRWISE_BOOL) {
      call(family).inputs(truthOf(x), truthOf(shapedLike(y, x))).into(z);
    } else if (y != null && !isLineSearchTest()) {
      Family ofPairs = family == Family.TRANSFORM_BOOL ? Family.PAIRWISE_BOOL : Family.PAIRWISE;
      call(ofPairs).inputs(x, shapedLike(y, x)).into(z);
    } else if (family != Family.TRANSFORM_ANY) {
      call(family).inputs(x).into(z);
    } else if (x.isS()) {
      Call.of("identity", x).into(z);
    } else if (x.length() == z.length()) {
      call(family).inputs(x).dargs(z.dataType()).into(z);
    } else {
      new Call(Family.PAIRWISE, COPY).inputs(z, x).into(z);
    }
  }

  /** And, Or and Xor may be told that another number than 0 is false. */
  private INDArray truthOf(INDArray array) {
    double falsehood = op.extraArgs() != null ? ((Number) op.extraArgs()[0]).doubleValue() : 0;
    return falsehood == 0 ? array : new Call(Family.SCALAR_BOOL, NOT_EQUAL).inputs(array).targs(falsehood).result();
  }

  /**
   * On nd4j-native, Eps runs IsFinite, which has its number. DL4J's line search relies on that: it would take any step
   * that Eps rightly sees for convergence. So that one caller gets IsFinite here too.
   */
  private boolean isLineSearchTest() {
    return op instanceof Eps && StackWalker.getInstance()
        .walk(frames -> frames.limit(CALLER_DEPTH).anyMatch(frame -> frame.getClassName().equals(LINE_SEARCH)));
  }

  /** With axes, y has a scalar for each slice that spans them. */
  private void withScalar(ScalarOp scalarOp) {
    Family family = Family.of(scalarOp.getOpType());
    if (z == null) {
      setOutput(family == Family.SCALAR ? x.ulike() : Nd4j.createUninitialized(DataType.BOOL, x.shape()));
    }
    if (z.isEmpty()) {
      return;
    }
    INDArray scalars = scalarOp.scalar();
    if (scalarOp.dimensions() != null) {
      long[] shape = x.shape().clone();
      for (int axis : Tads.chosenAxes(x.rank(), axesIn(scalarOp.dimensions()))) {
        shape[axis] = 1;
      }
      scalars = y.reshape('c', shape);
    }
    new Call(family, op.opNum()).inputs(x, scalars).into(z);
  }

  private void broadcast(BroadcastOp broadcast) {
    broadcast.validateDataTypes(false);
    if (!z.isEmpty()) {
      int[] axes = Tads.chosenAxes(x.rank(), axesIn(broadcast.dimensions()));
      call(Family.of(broadcast.getOpType())).inputs(x, y).iargs(ArrayUtil.toLongArray(axes)).into(z);
    }
  }

  private void reduce(ReduceOp reduction) {
    reduction.validateDataTypes(context);
    if (op instanceof BaseReduceOp && ((BaseReduceOp) op).isEmptyReduce()) {
      setOutput(z != null ? z.assign(x) : x.dup());
      return;
    }
    int[] axes = Shape.normalizeAxis(x.rank(), axesIn(reduction.dimensions()));
    boolean isAllPairs = reduction.isComplexAccumulation();
    if (z == null || z == x) {
      long[] shape = isAllPairs ? new long[] {x.tensorsAlongDimension(axes), y.tensorsAlongDimension(axes)}
          : Shape.reductionShape(x, axes, true, reduction.isKeepDims());
      DataType dtype = context != null ? reduction.resultType(context) : reduction.resultType();
      setOutput(Nd4j.createUninitialized(dtype, shape));
    }
    if (z.isEmpty()) {
      return;
    }
    Family family = Family.of(reduction.getOpType());
    Call call = overAxes(family, axes);
    if (family == Family.REDUCE3) {
      call.inputs(x, isAllPairs ? y : shapedLike(y, x)).bargs(false, isAllPairs);
    } else if (op instanceof Variance) {
      // ND4J gives one value a variance of 0, even where it corrects the bias.
      call.bargs(false, ((Variance) op).isBiasCorrected() && x.length() > z.length());
    }
    call.into(z);
  }

  private void findIndex(IndexAccumulation search) {
    int[] axes = Shape.normalizeAxis(x.rank(), axesIn(search.dimensions()));
    if (z == null || z == x) {
      setOutput(Nd4j.createUninitialized(DataType.INT64, Shape.reductionShape(x, axes, true, search.isKeepDims())));
    }
    search.validateDataTypes();
    overAxes(Family.INDEXREDUCE, axes).into(z);
  }

  private Call overAxes(Family family, int[] axes) {
    Call call = call(family).inputs(x);
    return Shape.wholeArrayDimension(axes) ? call : call.iargs(ArrayUtil.toLongArray(axes));
  }

  private Call call(Family family) {
    Call call = new Call(family, op.opNum());
    Object[] extras = op.extraArgs();
    if (extras == null) {
      return call;
    }
    double[] targs = new double[extras.length];
    Arrays.setAll(targs, i -> extras[i] instanceof Number ? ((Number) extras[i]).doubleValue() : 0);
    return call.targs(targs);
  }

  private void setOutput(INDArray output) {
    z = output;
    if (context != null) {
      context.setOutputArray(0, output);
    } else {
      op.setZ(output);
    }
  }

  private static INDArray[] present(INDArray... arrays) {
    return Arrays.stream(arrays).filter(Objects::nonNull).toArray(INDArray[]::new);
  }

  private static boolean isInFOrder(INDArray array) {
    return array.rank() > 1 && array.ordering() == 'f' && array.elementWiseStride() > 0;
  }

  private static int[] axesIn(INDArray axes) {
    return axes != null ? axes.toIntVector() : null;
  }

  /** A legacy op pairs the elements of arrays of one length in C order, whatever their shapes. */
  private static INDArray shapedLike(INDArray array, INDArray model) {
    boolean differs = array.length() == model.length() && !Arrays.equals(array.shape(), model.shape());
    return differs && !array.isEmpty() ? array.reshape('c', model.shape()) : array;
  }
}
