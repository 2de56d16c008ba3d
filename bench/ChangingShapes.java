import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Random;
import org.ndgraph.Graph;
import org.ndgraph.NDArray;

/** Prints the resident MiB after each fifth of 100,000 runs. scaling.py gives it the graph. */
public final class ChangingShapes {
  private static final int RUNS_IN_FIFTH = 20_000;

  private ChangingShapes() {}

  private static long residentMebibytes() throws IOException {
    String status = Files.readString(Path.of("/proc/self/status"));
    return Long.parseLong(status.replaceAll("(?s).*VmRSS:\\s*(\\d+).*", "$1")) / 1024;
  }

  public static void main(String[] arguments) throws IOException {
    Random random = new Random(0);
    try (Graph graph = Graph.load(Path.of(arguments[0]))) {
      for (int run = 1; run <= 5 * RUNS_IN_FIFTH; run++) {
        int batch = random.nextInt(1, 48);
        int length = random.nextInt(1, 48);
        try (NDArray x = NDArray.of(new float[batch * length * 8], batch, length, 8)) {
          graph.run(Map.of("x", x), "y").get("y").close();
        }
        if (run % RUNS_IN_FIFTH == 0) {
          System.out.print(residentMebibytes() + " ");
        }
      }
    }
  }
}
