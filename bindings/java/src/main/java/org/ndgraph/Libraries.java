package org.ndgraph;

import static java.nio.file.StandardCopyOption.ATOMIC_MOVE;
import static java.nio.file.StandardCopyOption.REPLACE_EXISTING;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.attribute.PosixFilePermissions;
import java.util.Locale;
import java.util.Properties;

/** Unpacks the jar's native libraries, and loads them. ND4J's back end compiles this class too, for Java 11. */
final class Libraries {
  private static final String FOLDER_PROPERTY = "ndgraph.native.dir";

  private Libraries() {}

  /** `bridge` names the library that holds the native methods. */
  static void load(String bridge) {
    String system = System.getProperty("os.name");
    String architecture = System.getProperty("os.arch").replace("amd64", "x86_64");
    String resources = "/org/ndgraph/native/" + system.toLowerCase(Locale.ROOT) + "-" + architecture + "/";
    try (InputStream listing = Libraries.class.getResourceAsStream(resources + "contents.properties")) {
      if (listing == null) {
        throw new UnsatisfiedLinkError("this jar of ndgraph has no native libraries for " + system + " on "
            + architecture + "; they can be built for Linux on x86_64 and aarch64");
      }
      Properties sizes = new Properties();
      sizes.load(listing);
      loadFrom(resources, root().resolve((String) sizes.remove("digest")), sizes, bridge);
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
    Path self = Path.of("/proc/self");
    Path own = Path.of(System.getProperty("java.io.tmpdir"), "ndgraph-" + Files.getOwner(self).getName());
    Files.createDirectories(own, PosixFilePermissions.asFileAttribute(PosixFilePermissions.fromString("rwx------")));
    if (Files.isSymbolicLink(own) || !Files.getOwner(own).equals(Files.getOwner(self))) {
      throw new IOException(own + " belongs to another user");
    }
    return own.toAbsolutePath();
  }

  private static Path unpack(String resource, Path folder) throws IOException {
    Path copy = Files.createTempFile(folder, "ndgraph", ".so");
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
      Path file = folder.resolve(name);
      if (!name.equals(bridge) && file.toFile().length() != Long.parseLong(sizes.getProperty(name))) {
        Files.move(unpack(resources + name, folder), file, ATOMIC_MOVE);
      }
    }
    Path own = unpack(resources + bridge, folder);
    try {
      System.load(own.toString());
    } catch (UnsatisfiedLinkError cause) {
      throw failure("cannot load", cause);
    } catch (IllegalCallerException cause) {
      Module module = Libraries.class.getModule();
      throw new UnsatisfiedLinkError("this JVM denies ndgraph native access; start it with --enable-native-access="
          + (module.isNamed() ? module.getName() : "ALL-UNNAMED"));
    } finally {
      Files.delete(own);
    }
  }
}
