import java.nio.file.FileSystem;
import java.nio.file.FileSystems;
import java.nio.file.Path;
import java.util.Map;
import org.ndgraph.Graph;

/** Prints the results of a graph that has no inputs. Usage: ZIP ENTRY. */
final class RunFromZip {
  private RunFromZip() {}

  public static void main(String[] arguments) throws Exception {
    try (FileSystem zip = FileSystems.newFileSystem(Path.of(arguments[0]))) {
      System.out.println(Graph.load(zip.getPath(arguments[1])).run(Map.of()));
    }
  }
}
