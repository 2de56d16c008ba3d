package org.ndgraph.spark;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.SparkSession;
import org.ndgraph.Graph;

/** Stores graphs in a folder of any file system that Spark can reach. */
final class Folder {
  private final Path folder;
  private final FileSystem files;

  Folder(SparkSession spark, String location) throws IOException {
    folder = new Path(location);
    files = folder.getFileSystem(spark.sessionState().newHadoopConf());
  }

  /** The names are sorted. */
  List<String> names() throws IOException {
    return !files.exists(folder) ? List.of()
        : Arrays.stream(files.listStatus(folder)).map(entry -> entry.getPath().getName()).sorted().toList();
  }

  /** The name appears only once the file is whole. */
  void write(String name, Graph graph) throws IOException {
    Path partial = new Path(folder, name + ".partial");
    try (OutputStream stream = files.create(partial)) {
      stream.write(graph.toBytes());
    }
    if (!files.rename(partial, new Path(folder, name))) {
      throw new IOException("cannot rename " + partial + " to " + name);
    }
  }

  Graph read(String name) throws IOException {
    try (InputStream stream = files.open(new Path(folder, name))) {
      return Graph.load(stream.readAllBytes());
    }
  }

  void delete(String name) throws IOException {
    files.delete(new Path(folder, name), false);
  }
}
