package org.ndgraph;

import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;

/**
 * Makes sparse matrices, which ops and graphs take as they do arrays. The parts are checked and copied. Indices may
 * come in any order, and the values of repeated ones are added.
 */
public final class Sparse {
  private Sparse() {}

  /** Row i has the values, and the columns in {@code indices}, from offsets[i] up to offsets[i + 1]. */
  public static NDArray csr(long rows, long columns, NDArray values, NDArray indices, NDArray offsets) {
    return of("csr", rows, columns, values, indices, offsets);
  }

  /** Column i has the values, and the rows in {@code indices}, from offsets[i] up to offsets[i + 1]. */
  public static NDArray csc(long rows, long columns, NDArray values, NDArray indices, NDArray offsets) {
    return of("csc", rows, columns, values, indices, offsets);
  }

  /** The matrix stores some columns in full. {@code values} has a row for each of them. */
  public static NDArray blockColumns(long rows, long columns, NDArray values, NDArray indices) {
    return of("block_column", rows, columns, values, indices);
  }

  /** The matrix stores some rows in full. */
  public static NDArray blockRows(long rows, long columns, NDArray values, NDArray indices) {
    return of("block_row", rows, columns, values, indices);
  }

  /** Reads a file as {@link NDArray#load} does, but never makes a file of coordinates dense. */
  public static NDArray load(Path path) {
    return NativeFiles.read(path, name -> new NDArray(Native.sparseLoad(name)));
  }

  /** Returns copies of the "values", the "indices" and, unless the matrix is of blocks, the "offsets". */
  public static Map<String, NDArray> parts(NDArray matrix) {
    return Lease.named(lease -> Native.sparseParts(lease.of(matrix)));
  }

  private static NDArray of(String format, long rows, long columns, NDArray... parts) {
    Settings settings = new Settings().with("shape", new long[] {rows, columns}).with("format", format);
    return Calls.one("sparse_matrix", Arrays.asList(parts), settings);
  }
}
