package org.ndgraph.nd4j.backend;

import java.lang.ref.Reference;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.shape.LongShapeDescriptor;
import org.nd4j.linalg.api.shape.Shape;
import org.nd4j.linalg.factory.Nd4j;

/** Holds one call of an op, and writes it as the words that native/engine.cpp reads. */
final class Call {
  private static final int HEADER_LENGTH = 10;
  private static final INDArray[] NO_ARRAYS = {};
  private static final long[] NO_IARGS = {};
  private static final double[] NO_TARGS = {};
  private static final boolean[] NO_BARGS = {};
  private static final DataType[] NO_DARGS = {};

  private final Family family;
  private final long number;
  private INDArray[] inputs = NO_ARRAYS;
  private long[] iargs = NO_IARGS;
  private double[] targs = NO_TARGS;
  private boolean[] bargs = NO_BARGS;
  private DataType[] dargs = NO_DARGS;
  private RandomState random;

  Call(Family family, long number) {
    this.family = family;
    this.number = number;
  }

  /** Calls a custom op. */
  static Call of(String op, INDArray... inputs) {
    return new Call(Family.CUSTOM, CustomOps.hashOf(op)).inputs(inputs);
  }

  Call inputs(INDArray... arrays) {
    inputs = arrays;
    return this;
  }

  Call iargs(long... values) {
    iargs = values;
    return this;
  }

  Call targs(double... values) {
    targs = values;
    return this;
  }

  Call bargs(boolean... values) {
    bargs = values;
    return this;
  }

  Call dargs(DataType... values) {
    dargs = values;
    return this;
  }

  Call drawingFrom(RandomState state) {
    random = state;
    return this;
  }

  /** Computes the first results into the outputs. */
  void into(INDArray... outputs) {
    for (int i = 0; i < outputs.length; i++) {
      if (outputs[i].isS() && !outputs[i].isEmpty()) {
        makeRoomForText(outputs[i], i);
      }
    }
    long[] words = words(outputs);
    long root = words[0];
    long node = words[1];
    Engine.run(words);
    if (words[0] != root || words[1] != node) {
      random.seed(words[0], words[1]);
    }
    // The engine has only the addresses, which would not keep the arrays from being freed.
    Reference.reachabilityFence(inputs);
    Reference.reachabilityFence(outputs);
  }

  /** Computes all the results into new arrays. */
  INDArray[] results() {
    INDArray[] outputs = shapes().stream().map(shape -> Nd4j.create(shape, false)).toArray(INDArray[]::new);
    into(outputs);
    return outputs;
  }

  INDArray result() {
    return results()[0];
  }

  List<LongShapeDescriptor> shapes() {
    List<LongShapeDescriptor> shapes = new ArrayList<>();
    for (long[] record : resultRecords()) {
      boolean isEmptyVector = record[0] == 1 && record[1] == 0;
      shapes.add(ShapeInfos.descriptor(isEmptyVector && hasShapelessInput() ? ShapeInfos.shapeless(record) : record));
    }
    return shapes;
  }

  /** `Nd4j.empty` gives an array of rank 0, which the engine takes for a vector. Results keep that rank. */
  private boolean hasShapelessInput() {
    return Arrays.stream(inputs).anyMatch(input -> input.rank() == 0 && input.isEmpty());
  }

  /** Each is a shapeInfo record, and then a count of bytes. */
  private List<long[]> resultRecords() {
    long[] words = Engine.outputShapes(words(NO_ARRAYS));
    Reference.reachabilityFence(inputs);
    List<long[]> records = new ArrayList<>();
    for (int start = 0, end; start < words.length; start = end) {
      end = start + Shape.shapeInfoLength(words[start]) + 1;
      records.add(Arrays.copyOfRange(words, start, end));
    }
    return records;
  }

  private void makeRoomForText(INDArray output, int index) {
    long[] record = resultRecords().get(index);
    output.data().reallocate(Math.max(record[record.length - 1], output.data().length()));
  }

  private long[] words(INDArray[] outputs) {
    long[] words = new long[HEADER_LENGTH + iargs.length + targs.length + bargs.length + dargs.length
        + lengthOf(inputs) + lengthOf(outputs)];
    int at = 0;
    words[at++] = random != null ? random.root : 0;
    words[at++] = random != null ? random.node : 0;
    words[at++] = family.number;
    words[at++] = number;
    words[at++] = inputs.length;
    words[at++] = outputs.length;
    words[at++] = iargs.length;
    words[at++] = targs.length;
    words[at++] = bargs.length;
    words[at++] = dargs.length;
    for (long value : iargs) {
      words[at++] = value;
    }
    for (double value : targs) {
      words[at++] = Double.doubleToRawLongBits(value);
    }
    for (boolean value : bargs) {
      words[at++] = value ? 1 : 0;
    }
    for (DataType value : dargs) {
      words[at++] = value.toInt();
    }
    write(outputs, words, write(inputs, words, at));
    return words;
  }

  private static int lengthOf(INDArray[] arrays) {
    int length = 0;
    for (INDArray array : arrays) {
      length += 2 + Shape.shapeInfoLength(array.rank());
    }
    return length;
  }

  private static int write(INDArray[] arrays, long[] words, int start) {
    int at = start;
    for (INDArray array : arrays) {
      if (array.isCompressed()) {
        Nd4j.getCompressor().decompressi(array);
      }
      Buffer buffer = array.isEmpty() ? null : Buffer.of(array.data());
      words[at++] = buffer != null ? buffer.firstAddress() : 0;
      words[at++] = buffer != null ? buffer.reach() : 0;
      int length = Shape.shapeInfoLength(array.rank());
      System.arraycopy(array.shapeInfoJava(), 0, words, at, length);
      at += length;
      // Some of ND4J's arrays have a record of another dtype than their buffer's, which is the one that Java reads.
      words[at - 3] = ShapeInfos.flags(array.dataType(), buffer == null);
    }
    return at;
  }
}
