package org.ndgraph;

import static java.nio.file.LinkOption.NOFOLLOW_LINKS;
import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.nio.file.attribute.UserPrincipal;
import java.util.Locale;
import java.util.Properties;

/** Unpacks the jar's native libraries, and loads them. ND4J's back end compiles this class too, for Java 11. */
final class Libraries {
  static final boolean IS_WINDOWS = platform().startsWith("windows");
  private static final String FOLDER_PROPERTY = "ndgraph.native.dir";
  private static final String PLATFORM = platform();
  private static final String COPY_PREFIX = "copy-";
  private static final long STALE_MILLISECONDS = 600_000;

  private Libraries() {}

  private static String platform() {
    String system = System.getProperty("os.name").toLowerCase(Locale.ROOT).replace("mac os x", "macos").split(" ")[0];
    return system + "-" + System.getProperty("os.arch").replace("amd64", "x86_64");
  }

  /** `bridge` names the library that holds the native methods, with no prefix or ending. */
  static void load(String bridge) {
    String resources = "/org/ndgraph/native/" + PLATFORM + "/";
    try (InputStream listing = Libraries.class.getResourceAsStream(resources + "contents.properties")) {
      if (listing == null) {
        throw new UnsatisfiedLinkError("this jar of ndgraph has no native libraries for " + PLATFORM
            + "; they can be built for linux-x86_64, linux-aarch64, windows-x86_64 and macos-aarch64");
      }
      Properties sizes = new Properties();
      sizes.load(listing);
      loadFrom(resources, root().resolve((String) sizes.remove("digest")), sizes, System.mapLibraryName(bridge));
    } catch (IOException cause) {
      throw failure("cannot unpack", cause);
    }
  }

  private static UnsatisfiedLinkError failure(String problem, Throwable cause) {
    UnsatisfiedLinkError error = new UnsatisfiedLinkError(problem + " ndgraph's native libraries (" + cause
        + "); the property " + FOLDER_PROPERTY + " names a folder for them, which must allow writing and running");
    error.initCause(cause);
    return error;
  }

  private static Path root() throws IOException {
    String chosen = System.getProperty(FOLDER_PROPERTY);
    if (chosen != null) {
      return Path.of(chosen).toAbsolutePath();
    }
    // Anyone can write to the temporary folder, and what is found here will be run.
    Path temporary = Path.of(System.getProperty("java.io.tmpdir"));
    UserPrincipal user = ownerOfNewFiles(temporary);
    Path own = temporary.resolve("ndgraph-" + user.getName().replaceAll("[^\\w.-]", "_"));
    if (IS_WINDOWS) {
      Files.createDirectories(own);
    } else {
      Files.createDirectories(own, PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rwx------")));
    }
    if (!Files.isDirectory(own, NOFOLLOW_LINKS) || !Files.getOwner(own).equals(user)) {
      throw new IOException(own + " belongs to another user");
    }
    return own.toAbsolutePath();
  }

  private static UserPrincipal ownerOfNewFiles(Path folder) throws IOException {
    Path probe = Files.createTempFile(Files.createDirectories(folder), "ndgraph", null);
    try {
      return Files.getOwner(probe);
    } finally {
      Files.delete(probe);
    }
  }

  private static Path unpack(String resource, Path folder) throws IOException {
    Path copy = Files.createTempFile(folder, COPY_PREFIX, IS_WINDOWS ? ".dll" : ".so");
    try (InputStream contents = Libraries.class.getResourceAsStream(resource)) {
      Files.copy(contents, copy, REPLACE_EXISTING);
      return copy;
    } catch (IOException failure) {
      Files.deleteIfExists(copy);
      throw failure;
    }
  }

  /** A JVM gives a library to only one class loader, so each gets a copy of the bridge. All share the engine. */
  private static void loadFrom(String resources, Path folder, Properties sizes, String bridge) throws IOException {
    Files.createDirectories(folder);
    for (String name : sizes.stringPropertyNames()) {
      if (!name.equals(bridge)) {
        install(resources + name, folder.resolve(name), Long.parseLong(sizes.getProperty(name)));
      }
    }
    Path own = unpack(resources + bridge, folder);
    try {
      if (IS_WINDOWS) {
        loadEngine(folder);
      }
      System.load(own.toString());
    } catch (UnsatisfiedLinkError cause) {
      throw failure("cannot load", cause);
    } catch (IllegalCallerException cause) {
      Module module = Libraries.class.getModule();
      throw new UnsatisfiedLinkError("this JVM denies ndgraph native access; start it with --enable-native-access="
          + (module.isNamed() ? module.getName() : "ALL-UNNAMED"));
    } finally {
      deleteCopies(own);
    }
  }

  private static void install(String resource, Path file, long size) throws IOException {
    if (file.toFile().length() == size) {
      return;
    }
    Path copy = unpack(resource, file.getParent());
    try {
      Files.move(copy, file, ATOMIC_MOVE);
    } catch (IOException refusal) {
      Files.delete(copy);
      // Windows refuses if another process has been quicker, and has loaded the file already.
      if (file.toFile().length() != size) {
        throw refusal;
      }
    }
  }

  /** Windows does not look beside the bridge for the engine, but it uses one that is loaded. */
  private static void loadEngine(Path folder) {
    try {
      System.load(folder.resolve("ndgraph.dll").toString());
    } catch (UnsatisfiedLinkError error) {
      if (!error.getMessage().contains("another classloader")) {
        throw error;
      }
    }
  }

  /** Windows cannot delete a library that is loaded, so each process deletes those of earlier ones. */
  private static void deleteCopies(Path own) {
    long staleBefore = System.currentTimeMillis() - STALE_MILLISECONDS;
    own.toFile().delete();
    for (File copy : own.getParent().toFile().listFiles((folder, name) -> name.startsWith(COPY_PREFIX))) {
      if (copy.lastModified() < staleBefore) {
        copy.delete();
      }
    }
  }
}
