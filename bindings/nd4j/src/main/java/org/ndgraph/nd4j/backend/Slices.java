package org.ndgraph.nd4j.backend;

import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.nd4j.common.base.Preconditions;
import org.nd4j.common.util.ArrayUtil;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.impl.scatter.ScatterUpdate.UpdateOp;
import org.nd4j.linalg.factory.Nd4j;

/** Sees the slices that span some axes of an array as the rows of a matrix, to sort, shuffle or update them. */
final class Slices {
  private final INDArray view;
  private final long[] shapeOfSlice;
  /** This is a copy if no strides can show the array so. */
  private final INDArray rows;

  Slices(INDArray array, int... axes) {
    int[] chosen = Tads.chosenAxes(array.rank(), axes);
    view = Tads.withAxesLast(array, chosen);
    shapeOfSlice = Tads.pick(array.shape(), chosen);
    long[] otherSizes = Tads.pick(array.shape(), Tads.otherAxes(array.rank(), chosen));
    rows = view.reshape('c', product(otherSizes), product(shapeOfSlice));
  }

  private static long product(long[] sizes) {
    return Arrays.stream(sizes).reduce(1, Math::multiplyExact);
  }

  /** A seed gives the order that it gives on nd4j-native. A vector's slices are its elements. */
  static void shuffle(List<INDArray> arrays, Random random, List<int[]> axes) {
    Preconditions.checkArgument(!arrays.isEmpty() && (axes.size() == 1 || axes.size() == arrays.size()),
        "expected one list of axes, or one for each of the %s arrays, got %s", arrays.size(), axes.size());
    Slices[] all = new Slices[arrays.size()];
    for (int i = 0; i < all.length; i++) {
      INDArray array = arrays.get(i);
      all[i] = array.rank() == 1 ? new Slices(array.reshape(array.length(), 1), 1)
          : new Slices(array, axes.get(axes.size() > 1 ? i : 0));
      Preconditions.checkState(all[i].rows.rows() == all[0].rows.rows(),
          "cannot shuffle %s slices alike with %s", all[i].rows.rows(), all[0].rows.rows());
    }
    int[] order = IntStream.range(0, all[0].rows.rows()).toArray();
    int[] partners = order.length > 1 ? ArrayUtil.buildInterleavedVector(random, order.length) : new int[0];
    for (int i = 0; i < partners.length; i++) {
      if (partners[i] >= 0) {
        int other = order[partners[i]];
        order[partners[i]] = order[i];
        order[i] = other;
      }
    }
    INDArray indices = Nd4j.createFromArray(order);
    // All are read before any is written, since an array may be both the features and the labels.
    INDArray[] shuffled = Arrays.stream(all).map(each -> Call.of("gather", each.rows, indices).iargs(0).result())
        .toArray(INDArray[]::new);
    for (int i = 0; i < all.length; i++) {
      all[i].view.assign(shuffled[i]);
    }
  }

  void sort(boolean descending) {
    INDArray sorted = Nd4j.createUninitialized(rows.dataType(), rows.shape(), 'c');
    Call.of("top_k", rows).iargs(rows.size(1)).into(sorted);
    (descending ? Call.of("identity", sorted) : Call.of("reverse", sorted).iargs(1)).into(view);
  }

  /** Combines the slices at some indices with those of the updates. */
  void update(UpdateOp operation, INDArray indices, Slices updates) {
    Preconditions.checkState(updates.rows.size(0) == indices.length(), "expected %s updates, got %s",
        indices.length(), updates.rows.size(0));
    INDArray list = Matrices.flat(indices);
    // The indices are an input of these two ops, so they are prepared once for all.
    if (operation == UpdateOp.ADD || operation == UpdateOp.ASSIGN) {
      Call.of(operation == UpdateOp.ADD ? "scatter_add" : "scatter_upd", rows, list, updates.rows).into(view);
    } else {
      LongStream head = LongStream.of(operation.ordinal(), 1, 1, list.length());
      Call.of("scatter_update", rows, updates.rows)
          .iargs(LongStream.concat(head, Arrays.stream(list.toLongVector())).toArray()).into(view);
    }
  }

  INDArray[] copies() {
    return IntStream.range(0, rows.rows()).mapToObj(row -> rows.slice(row).dup('c').reshape('c', shapeOfSlice))
        .toArray(INDArray[]::new);
  }
}
