package org.ndgraph.spark;

import static org.apache.spark.sql.functions.array;
import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.crc32;
import static org.apache.spark.sql.functions.lit;
import static org.apache.spark.sql.functions.monotonically_increasing_id;
import static org.apache.spark.sql.functions.shiftright;
import static org.apache.spark.sql.functions.sum;
import static org.apache.spark.sql.functions.xxhash64;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collection;
import java.util.Iterator;
import java.util.List;
import java.util.stream.Stream;
import org.apache.commons.lang3.SerializationUtils;
import org.apache.spark.api.java.function.FlatMapFunction;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;

/**
 * Checks and caches the training rows once, and deals them into the steps of each epoch. Each step takes from every
 * partition in proportion to its size, so no row moves between executors.
 */
final class Examples {
  /** monotonically_increasing_id counts a partition's rows in its low bits. */
  private static final int ROW_BITS = 33;

  private final Dataset<Row> rows;
  private final int batchSize;
  private final long[] counts;
  private final long count;
  private final long checksum;

  Examples(Dataset<Row> rows, int batchSize) {
    this.rows = rows;
    this.batchSize = batchSize;
    List<Row> summaries = rows.groupBy(partition()).agg(sum(lit(1L)), sum(crc32(col("example")))).collectAsList();
    counts = new long[1 + summaries.stream().mapToInt(each -> each.getInt(0)).max()
        .orElseThrow(() -> Problems.invalid("there are no valid rows to train on"))];
    summaries.forEach(each -> counts[each.getInt(0)] = each.getLong(1));
    count = Arrays.stream(counts).sum();
    checksum = summaries.stream().mapToLong(each -> each.getLong(2)).sum();
  }

  /** Packs each valid row as one binary value. */
  static Dataset<Row> packed(Dataset<Row> dataset, List<Feed> feeds, String handleInvalid) {
    FlatMapFunction<Row, byte[]> pack = row -> Stream.ofNullable(Example.read(feeds, row, handleInvalid))
        .map(SerializationUtils::serialize).iterator();
    return dataset.flatMap(pack, Encoders.BINARY()).toDF("example").withColumn("id", monotonically_increasing_id());
  }

  /** Gives a batch for each set of shapes among some packed rows. */
  static Collection<List<Example>> batchesOf(Iterator<Row> packed) {
    List<Example> examples = new ArrayList<>();
    packed.forEachRemaining(row -> examples.add(Example.fromBytes((byte[]) row.get(0))));
    return Example.byShapes(examples);
  }

  Dataset<Row> rows() {
    return rows;
  }

  /** The fingerprint does not depend on the order of the rows. */
  List<Long> fingerprint() {
    return List.of(count, checksum);
  }

  int partitions() {
    return counts.length;
  }

  long steps() {
    return (count + batchSize - 1) / batchSize;
  }

  long rowsIn(long step) {
    return rowsBefore(step + 1) - rowsBefore(step);
  }

  Dataset<Row> shuffled(long seed, long epoch) {
    return rows.sortWithinPartitions(xxhash64(lit(seed), lit(epoch), col("id")));
  }

  /** Gives each row its step. The rows are sorted by step, so that Spark's cache can skip to any one step. */
  Dataset<Row> dealt(Dataset<Row> ordered) {
    Column sizes = array(Arrays.stream(counts).mapToObj(size -> lit(size)).toArray(Column[]::new));
    return ordered.select(col("example"), monotonically_increasing_id().bitwiseAND((1L << ROW_BITS) - 1).as("rank"),
            sizes.apply(partition()).as("count"))
        .selectExpr("example", "((rank + 1) * " + count + " - 1) div (count * " + batchSize + ") as step");
  }

  private static Column partition() {
    return shiftright(col("id"), ROW_BITS).cast("int");
  }

  private long rowsBefore(long step) {
    long wanted = Math.min(step * batchSize, count);
    return Arrays.stream(counts).map(size -> Math.multiplyExact(wanted, size) / count).sum();
  }
}
