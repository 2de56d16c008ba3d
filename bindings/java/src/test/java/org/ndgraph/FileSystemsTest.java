package org.ndgraph;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.IOException;
import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** The zip has a folder of the same name as one on the disk, where a confusion of the two would show. */
class FileSystemsTest {
  private final NDArray matrix = Expect.vector(1, 0, 3, 4).reshape(2, 2);
  private Path disk;
  private FileSystem zip;
  private Path inside;

  @BeforeEach
  void openZip(@TempDir Path folder) throws IOException {
    disk = Files.createDirectory(folder.resolve("files"));
    zip = FileSystems.newFileSystem(folder.resolve("a.zip"), Map.of("create", true, "enablePosixFileAttributes", true));
    inside = Files.createDirectories(zip.getPath(disk.toString()));
  }

  @AfterEach
  void theDiskIsUntouched() throws IOException {
    zip.close();
    assertEquals(List.of(), namesIn(disk));
  }

  private static List<String> namesIn(Path folder) throws IOException {
    try (Stream<Path> files = Files.list(folder)) {
      return files.map(file -> file.getFileName().toString()).sorted().toList();
    }
  }

  @Test
  void arrays() throws IOException {
    matrix.saveNpy(inside.resolve("a.npy"));
    matrix.saveBin(inside.resolve("a.bin"));
    matrix.saveMatrix(inside.resolve("a.ijv"));
    NDArray.saveNpz(inside.resolve("a.npz"), Map.of("a", matrix));
    assertEquals(List.of("a.bin", "a.ijv", "a.ijv.mtd", "a.npy", "a.npz"), namesIn(inside));
    for (NDArray loaded : List.of(NDArray.loadNpy(inside.resolve("a.npy")), NDArray.load(inside.resolve("a.bin")),
        NDArray.loadNpz(inside.resolve("a.npz")).get("a"), Sparse.load(inside.resolve("a.ijv")).reformat("dense"))) {
      Expect.elements(loaded, 1, 0, 3, 4);
    }
  }

  @Test
  void aMatrixComesWithItsMetadata() {
    NDArray.of(new double[] {1, 0, 0, 0}, 2, 2).saveMatrix(inside.resolve("a.ijv"));
    Expect.elements(NDArray.load(inside.resolve("a.ijv")), 1, 0, 0, 0);
  }

  @Test
  void graphsAndTraces() throws IOException {
    Graph.load(Path.of("examples/moons.fb")).save(inside.resolve("moons.fb"));
    Graph graph = Graph.load(inside.resolve("moons.fb"), Expect.OPTIONS);
    Map<String, NDArray> feeds = Map.of("points", Expect.vector(1, -0.5).reshape(1, 2));
    Expect.elements(graph.run(feeds, "moon").get("moon"), 1);
    assertFalse(graph.profile(feeds, inside.resolve("trace.json"), "moon").isEmpty());
    assertTrue(Files.readString(inside.resolve("trace.json")).contains("traceEvents"));
  }

  @Test
  void aFileKeepsItsModeAndSurvivesAFailure() throws IOException {
    Path file = inside.resolve("a.csv");
    Files.setPosixFilePermissions(Files.createFile(file), PosixFilePermissions.fromString("rw-------"));
    matrix.saveMatrix(file);
    Expect.failure("", () -> matrix.reshape(1, 2, 2).saveMatrix(file));
    Expect.elements(NDArray.load(file), 1, 0, 3, 4);
    assertEquals("rw-------", PosixFilePermissions.toString(Files.getPosixFilePermissions(file)));
  }

  @Test
  void anErrorNamesThePath() throws IOException {
    Path file = inside.resolve("a.fb");
    Expect.failure("cannot read " + file.toUri(), () -> Graph.load(file));
    Files.writeString(file, "no graph");
    Expect.failure(file.toUri().toString(), () -> Graph.load(file));
    Expect.failure("it is a folder", () -> matrix.saveNpy(inside));
  }
}
