package org.ndgraph.spark;

import java.io.Serializable;
import java.lang.reflect.Array;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.spark.ml.linalg.SQLDataTypes;
import org.apache.spark.ml.linalg.Vectors;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.ndgraph.Builder;
import org.ndgraph.DType;
import org.ndgraph.Graph;
import org.ndgraph.NDArray;
import org.ndgraph.NdgraphException;
import org.ndgraph.Symbol;

/** Describes a value of a graph that fills a new column. */
record Output(String value, String column, DType dtype, int rank, boolean isVector) implements Serializable {
  static List<Output> plan(Graph graph, Map<String, String> columns, List<String> vectors, List<Feed> feeds,
      StructType schema) {
    if (columns.isEmpty()) {
      throw Problems.invalid("outputs: expected a new column for at least one of the graph's values");
    }
    if (!columns.values().containsAll(vectors)) {
      throw Problems.invalid("vectorCols: expected some of %s, got %s", columns.values(), vectors);
    }
    List<String> taken = new ArrayList<>(List.of(schema.fieldNames()));
    List<Output> outputs = new ArrayList<>();
    try (Builder builder = new Builder(graph)) {
      columns.forEach((value, column) -> {
        if (taken.contains(column)) {
          throw Problems.invalid("column '%s', for output '%s': it exists already", column, value);
        }
        taken.add(column);
        outputs.add(typed(graph, builder.find(value), column, vectors.contains(column), feeds).checked());
      });
    }
    return outputs;
  }

  static StructType extended(StructType schema, List<Output> outputs) {
    StructType whole = schema;
    for (Output output : outputs) {
      whole = whole.add(output.column, output.columnType());
    }
    return whole;
  }

  /** Returns the cell of each row. */
  Object[] split(NDArray result, int rows) {
    long[] shape = result.shape();
    if (shape.length != rank || shape[0] != rows) {
      throw invalid(String.format("expected a result of rank %d for %d rows, got the shape %s", rank, rows,
          Arrays.toString(shape)));
    }
    if (isVector) {
      Object[] flat = (Object[]) nested(result.toDoubleArray(), new long[] {rows, result.size() / rows}, 0, 0);
      return Arrays.stream(flat).map(each -> Vectors.dense((double[]) each)).toArray();
    }
    Object cells = nested(elementsOf(result), shape, 0, 0);
    Object[] boxed = new Object[rows];
    Arrays.setAll(boxed, row -> Array.get(cells, row));
    return boxed;
  }

  /** Spark takes arrays of primitives with no boxing. `index` counts the arrays of this axis. */
  private static Object nested(Object elements, long[] shape, int axis, int index) {
    int length = (int) shape[axis];
    if (axis == shape.length - 1) {
      Object part = Array.newInstance(elements.getClass().componentType(), length);
      System.arraycopy(elements, index * length, part, 0, length);
      return part;
    }
    Object[] parts = new Object[length];
    Arrays.setAll(parts, at -> nested(elements, shape, axis + 1, index * length + at));
    return parts;
  }

  private static Output typed(Graph graph, Symbol symbol, String column, boolean isVector, List<Feed> feeds) {
    String value = symbol.name();
    if (symbol.dtype() != null && symbol.shape() != null) {
      return new Output(value, column, symbol.dtype(), symbol.shape().length, isVector);
    }
    Map<String, NDArray> zeros = new LinkedHashMap<>();
    feeds.forEach(feed -> zeros.put(feed.input(), zerosFor(feed)));
    try (NDArray result = graph.run(zeros, value).get(value)) {
      return new Output(value, column, result.dtype(), result.shape().length, isVector);
    } catch (NdgraphException error) {
      throw Problems.invalid("output '%s' has no declared type, and a run on zeros to find it failed: %s", value,
          error.getMessage());
    } finally {
      zeros.values().forEach(NDArray::close);
    }
  }

  private static NDArray zerosFor(Feed feed) {
    List<Object> sizes = feed.sizes() != null ? feed.sizes() : Collections.nCopies(feed.depth() + 1, 1L);
    long[] shape = sizes.stream().mapToLong(size -> size instanceof Long known ? known : 1).toArray();
    int count = Math.toIntExact(Feed.product(shape));
    return feed.element() == DType.UTF8 ? NDArray.of(Collections.nCopies(count, "").toArray(String[]::new), shape)
        : NDArray.of(new float[count], shape);
  }

  private Output checked() {
    if (rank == 0) {
      throw invalid("it is one number, and has no axis for the rows");
    }
    if (dtype == DType.UINT64 || isVector && dtype == DType.UTF8) {
      throw invalid("Spark has no such column of " + dtype);
    }
    return this;
  }

  private IllegalArgumentException invalid(String problem) {
    return Problems.invalid("output '%s', for column '%s': %s", value, column, problem);
  }

  private DataType columnType() {
    DataType whole = switch (dtype) {
      case BOOL -> DataTypes.BooleanType;
      case UTF8 -> DataTypes.StringType;
      case FLOAT64 -> DataTypes.DoubleType;
      case INT64, UINT32 -> DataTypes.LongType;
      default -> dtype.isFloating() ? DataTypes.FloatType : DataTypes.IntegerType;
    };
    for (int axis = 1; axis < rank; axis++) {
      whole = DataTypes.createArrayType(whole);
    }
    return isVector ? SQLDataTypes.VectorType() : whole;
  }

  private Object elementsOf(NDArray result) {
    return switch (dtype) {
      case BOOL -> result.toBooleanArray();
      case UTF8 -> result.toStringArray();
      case FLOAT64 -> result.toDoubleArray();
      case INT64, UINT32 -> result.toLongArray();
      default -> dtype.isFloating() ? result.toFloatArray() : result.toIntArray();
    };
  }
}
