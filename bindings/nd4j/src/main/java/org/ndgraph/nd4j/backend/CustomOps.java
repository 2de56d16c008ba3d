package org.ndgraph.nd4j.backend;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.util.Collections;
import java.util.Map;
import java.util.stream.Collectors;
import org.nd4j.linalg.api.ops.CustomOpDescriptor;

/** ND4J calls a custom op by the hash in this table, and SameDiff's files name it by that too. */
final class CustomOps {
  static final Map<String, CustomOpDescriptor> DESCRIPTORS = read();

  private CustomOps() {}

  static long hashOf(String op) {
    return DESCRIPTORS.get(op).getHash();
  }

  private static Map<String, CustomOpDescriptor> read() {
    try (InputStream table = CustomOps.class.getResourceAsStream("custom-ops.txt")) {
      return Collections.unmodifiableMap(new String(table.readAllBytes(), UTF_8).lines()
          .filter(line -> !line.startsWith("#")).map(line -> line.split(" "))
          .collect(Collectors.toMap(row -> row[0], CustomOps::descriptor)));
    } catch (IOException cause) {
      throw new UncheckedIOException(cause);
    }
  }

  private static CustomOpDescriptor descriptor(String[] row) {
    return new CustomOpDescriptor(Long.parseLong(row[1]), Integer.parseInt(row[2]), Integer.parseInt(row[3]),
        row[4].equals("1"), Integer.parseInt(row[5]), Integer.parseInt(row[6]));
  }
}
