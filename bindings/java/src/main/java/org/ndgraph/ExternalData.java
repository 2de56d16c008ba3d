package org.ndgraph;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.util.LinkedHashSet;
import java.util.Set;

/** Finds which files an ONNX model keeps its weights in, so that they can be fetched with it. */
final class ExternalData {
  /** These are protobuf's bytes for an entry whose key is "location", up to the length of its value. */
  private static final ByteBuffer KEY = ByteBuffer.wrap("\n\blocation\u0012".getBytes(UTF_8));

  private ExternalData() {}

  /** Other bytes may look like an entry, which at worst fetches a file that is not needed. */
  static Set<String> namedIn(Path model) throws IOException {
    Set<String> names = new LinkedHashSet<>();
    try (FileChannel file = FileChannel.open(model)) {
      // No protobuf is longer than this.
      ByteBuffer bytes = file.map(FileChannel.MapMode.READ_ONLY, 0, Math.min(file.size(), Integer.MAX_VALUE));
      for (int at = 0; at < bytes.limit() - KEY.limit() - 1; at++) {
        if (bytes.get(at) == KEY.get(0) && bytes.slice(at, KEY.limit()).equals(KEY)) {
          names.add(textAt(bytes.duplicate().position(at + KEY.limit())));
        }
      }
    }
    names.removeIf(name -> name.indexOf(0) >= 0);
    return names;
  }

  /** The text's length comes first, as a varint. Two bytes are enough for any path. */
  private static String textAt(ByteBuffer bytes) {
    byte first = bytes.get();
    int length = first >= 0 ? first : first & 0x7f | (bytes.get() & 0x7f) << 7;
    byte[] text = new byte[Math.min(length, bytes.remaining())];
    bytes.get(text);
    return new String(text, UTF_8);
  }
}
