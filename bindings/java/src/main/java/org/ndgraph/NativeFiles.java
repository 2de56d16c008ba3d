package org.ndgraph;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;
import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;

import java.io.IOException;
import java.io.InputStream;
import java.net.URLDecoder;
import java.nio.file.AtomicMoveNotSupportedException;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFileAttributeView;
import java.nio.file.attribute.PosixFileAttributes;
import java.util.Comparator;
import java.util.List;
import java.util.UUID;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.stream.Stream;

/**
 * Names a path for the engine, which knows only the operating system's files. A file of another file system, such
 * as a zip's, passes through a temporary folder.
 */
final class NativeFiles {
  /** A matrix's metadata file adds this to the matrix's name. */
  private static final String METADATA = ".mtd";

  private interface Transfer<T> {
    T through(Path copy) throws IOException;
  }

  private interface Folder {
    /** Returns null if there is no such file. */
    InputStream open(String name) throws IOException;
  }

  private NativeFiles() {}

  static boolean isLocal(Path path) {
    return NdgraphException.nonNull(path, "path").getFileSystem() == FileSystems.getDefault();
  }

  static <T> T read(Path path, Function<byte[], T> load) {
    return readWith(path, copy -> List.of(path.getFileName() + METADATA), load);
  }

  /** Reads as {@link #read} does, and fetches the files that hold an ONNX model's weights too. */
  static <T> T readGraph(Path path, Function<byte[], T> load) {
    return readWith(path, ExternalData::namedIn, load);
  }

  /** Reads a graph from the class path, through a temporary folder. */
  static <T> T readGraph(ClassLoader loader, String name, Function<byte[], T> load) {
    String folder = name.substring(0, name.lastIndexOf('/') + 1);
    if (folder.length() == name.length() || loader.getResource(name) == null) {
      throw NdgraphException.badFile(null, "cannot read the resource %s: it is not on the class path", name);
    }
    return withCopy(name.substring(folder.length()), "the resource " + name, "read", copy -> {
      fetch(loader.getResourceAsStream(name), copy);
      fetchBeside(copy, ExternalData.namedIn(copy), each -> loader.getResourceAsStream(folder + each));
      return load.apply(nameOf(copy));
    });
  }

  private static <T> T readWith(Path path, Transfer<Iterable<String>> companions, Function<byte[], T> load) {
    return isLocal(path) ? load.apply(nameOf(path)) : withCopy(path, "read", copy -> {
      fetch(Files.newInputStream(path), copy);
      fetchBeside(copy, companions.through(copy), each -> openIfRegular(path.resolveSibling(each)));
      return load.apply(nameOf(copy));
    });
  }

  static <T> T write(Path path, Function<byte[], T> save) {
    return isLocal(path) ? save.apply(nameOf(path)) : withCopy(path, "write", copy -> {
      T result = save.apply(nameOf(copy));
      try (Stream<Path> written = Files.list(copy.getParent())) {
        for (Path file : written.sorted().toList()) {
          replace(path.resolveSibling(file.getFileName().toString()), file);
        }
      }
      return result;
    });
  }

  static void save(Path path, Consumer<byte[]> save) {
    write(path, name -> {
      save.accept(name);
      return null;
    });
  }

  /** Only a path's URI shows its bytes, which outside ASCII need not be the UTF-8 of its text. */
  private static byte[] nameOf(Path path) {
    if (path.toString().chars().allMatch(letter -> letter < 128)) {
      return path.toString().getBytes(UTF_8);
    }
    return URLDecoder.decode(path.toUri().getRawPath().replace("+", "%2B"), ISO_8859_1).getBytes(ISO_8859_1);
  }

  private static <T> T withCopy(Path path, String verb, Transfer<T> transfer) {
    if (path.getFileName() == null || Files.isDirectory(path)) {
      throw NdgraphException.badFile(null, "cannot %s %s: it is a folder", verb, path.toUri());
    }
    return withCopy(path.getFileName().toString(), path.toUri().toString(), verb, transfer);
  }

  private static <T> T withCopy(String fileName, String original, String verb, Transfer<T> transfer) {
    try {
      Path folder = Files.createTempDirectory("ndgraph");
      Path copy = folder.resolve(fileName);
      try {
        return transfer.through(copy);
      } catch (NdgraphException failure) {
        throw new NdgraphException(failure.status(), failure.getMessage().replace(copy.toString(), original));
      } finally {
        delete(folder);
      }
    } catch (IOException | UnsupportedOperationException cause) {
      throw NdgraphException.badFile(cause, "cannot %s %s: %s", verb, original, cause);
    }
  }

  private static void fetch(InputStream source, Path copy) throws IOException {
    try (InputStream contents = source) {
      Files.createDirectories(copy.getParent());
      Files.copy(contents, copy, REPLACE_EXISTING);
    }
  }

  private static InputStream openIfRegular(Path path) throws IOException {
    return Files.isRegularFile(path) ? Files.newInputStream(path) : null;
  }

  /** A file that is missing, or outside the folder, is left for the engine to report. */
  private static void fetchBeside(Path copy, Iterable<String> names, Folder folder) throws IOException {
    for (String name : names) {
      Path target = copy.resolveSibling(name).normalize();
      InputStream contents = target.startsWith(copy.getParent().normalize()) ? folder.open(name) : null;
      if (contents != null) {
        fetch(contents, target);
      }
    }
  }

  /** As on the disk, a file is replaced only once the new one is whole, and a link is followed. */
  private static void replace(Path path, Path contents) throws IOException {
    Path target = Files.exists(path) ? path.toRealPath() : path;
    Path partial = target.resolveSibling(target.getFileName() + "." + UUID.randomUUID() + ".partial");
    try (InputStream bytes = Files.newInputStream(contents)) {
      Files.copy(bytes, partial);
      keepAccess(target, partial);
      try {
        Files.move(partial, target, REPLACE_EXISTING, ATOMIC_MOVE);
      } catch (AtomicMoveNotSupportedException | UnsupportedOperationException unsupported) {
        Files.move(partial, target, REPLACE_EXISTING);
      }
    } finally {
      Files.deleteIfExists(partial);
    }
  }

  private static void keepAccess(Path old, Path fresh) throws IOException {
    PosixFileAttributeView view = Files.getFileAttributeView(fresh, PosixFileAttributeView.class);
    if (view != null && Files.exists(old)) {
      PosixFileAttributes before = Files.readAttributes(old, PosixFileAttributes.class);
      view.setPermissions(before.permissions());
      view.setGroup(before.group());
      view.setOwner(before.owner());
    }
  }

  /** On Windows, a deleted file can stay in its folder while a graph holds it open, so it is moved out first. */
  private static void delete(Path folder) throws IOException {
    try (Stream<Path> files = Files.walk(folder)) {
      for (Path file : files.sorted(Comparator.reverseOrder()).toList()) {
        boolean mayLinger = Libraries.IS_WINDOWS && Files.isRegularFile(file);
        Files.delete(mayLinger ? Files.move(file, folder.resolveSibling("ndgraph-" + UUID.randomUUID())) : file);
      }
    }
  }
}
