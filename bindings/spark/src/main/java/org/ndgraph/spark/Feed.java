package org.ndgraph.spark;

import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.apache.spark.ml.linalg.SQLDataTypes;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.IntegralType;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructType;
import org.ndgraph.DType;
import org.ndgraph.Graph;
import org.ndgraph.ValueInfo;

/**
 * Describes a column that feeds an input of a graph, and the shape that a row must have.
 *
 * @param sizes the input's, as in {@link ValueInfo}
 * @param depth how deep the column's arrays nest
 * @param element what its elements are gathered as
 */
record Feed(String input, List<Object> sizes, String column, int position, int depth, DType element)
    implements Serializable {
  static List<Feed> plan(Graph graph, Map<String, String> columns, StructType schema) {
    if (columns.isEmpty()) {
      throw Problems.invalid("inputs: expected a column for at least one of the graph's inputs");
    }
    List<ValueInfo> inputs = graph.inputs();
    List<String> names = inputs.stream().map(ValueInfo::name).toList();
    List<Feed> feeds = new ArrayList<>();
    columns.forEach((name, column) -> {
      if (!names.contains(name)) {
        throw Problems.invalid("the graph has no input '%s'; its inputs are %s", name, names);
      }
      if (!List.of(schema.fieldNames()).contains(column)) {
        throw Problems.invalid("there is no column '%s' for input '%s'; the columns are %s", column, name,
            List.of(schema.fieldNames()));
      }
      feeds.add(of(inputs.get(names.indexOf(name)), column, schema));
    });
    return feeds;
  }

  /** Returns null if the rank is not known. */
  List<Object> rowSizes() {
    return sizes == null ? null : sizes.subList(1, sizes.size());
  }

  Problems.InvalidRow invalid(String format, Object... arguments) {
    return new Problems.InvalidRow(
        "column '" + column + "', for input '" + input + "': " + String.format(format, arguments));
  }

  /** A flat row fills any shape that has at most one free size. Inside an empty array, a size is given as -1. */
  long[] shapeFor(long[] given) {
    if (sizes == null) {
      return Arrays.stream(given).map(size -> Math.max(size, 0)).toArray();
    }
    List<Object> expected = rowSizes();
    long count = product(given);
    long fixed = product(expected.stream().mapToLong(size -> size instanceof Long known ? known : 1).toArray());
    long[] shape = new long[expected.size()];
    boolean agrees = true;
    for (int axis = 0; axis < shape.length; axis++) {
      boolean isSeen = given.length == shape.length && given[axis] >= 0;
      long free = isSeen ? given[axis] : count / Math.max(fixed, 1);
      shape[axis] = expected.get(axis) instanceof Long known ? known : free;
      agrees &= !isSeen || shape[axis] == given[axis];
    }
    if (!agrees || product(shape) != count) {
      throw invalid("expected a row of shape %s, got %s", expected,
          Arrays.toString(Arrays.stream(given).filter(size -> size >= 0).toArray()));
    }
    return shape;
  }

  static long product(long[] shape) {
    return Arrays.stream(shape).reduce(1, (product, size) -> product * size);
  }

  private static Feed of(ValueInfo input, String column, StructType schema) {
    DataType whole = schema.apply(column).dataType();
    boolean isVector = whole.equals(SQLDataTypes.VectorType());
    DataType element = isVector ? DataTypes.DoubleType : whole;
    int depth = isVector ? 1 : 0;
    for (; element instanceof ArrayType array; depth++) {
      element = array.elementType();
    }
    Feed feed = new Feed(input.name(), input.shape(), column, schema.fieldIndex(column), depth,
        gatheredAs(element, input.dtype()));
    boolean isText = input.dtype() == DType.UTF8;
    if (feed.element == null || isText != (feed.element == DType.UTF8)) {
      throw feed.invalid("expected %s or arrays of them, got %s", isText ? "strings" : "numbers", whole.simpleString());
    }
    feed.checkDepth(whole);
    return feed;
  }

  private static DType gatheredAs(DataType element, DType input) {
    // A double would round a decimal, and the engine would then not know that it was no such integer.
    if (element instanceof DecimalType && input != null && input != DType.UTF8 && !input.isFloating()) {
      return input == DType.UINT64 ? DType.UINT64 : DType.INT64;
    }
    if (element instanceof IntegralType) {
      return DType.INT64;
    }
    if (element instanceof NumericType) {
      return element.equals(DataTypes.FloatType) ? DType.FLOAT32 : DType.FLOAT64;
    }
    return element instanceof StringType ? DType.UTF8 : element.equals(DataTypes.BooleanType) ? DType.BOOL : null;
  }

  private void checkDepth(DataType whole) {
    if (sizes != null && sizes.isEmpty()) {
      throw invalid("the input is one number, and has no axis for the rows");
    }
    if (sizes != null && depth != rowSizes().size()
        && (depth > 1 || rowSizes().stream().filter(String.class::isInstance).count() > 1)) {
      throw invalid("expected arrays that nest %d deep, got %s", rowSizes().size(), whole.simpleString());
    }
  }
}
