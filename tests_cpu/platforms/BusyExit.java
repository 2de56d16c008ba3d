import java.nio.file.Path;
import java.util.Map;
import org.ndgraph.Graph;
import org.ndgraph.NDArray;
import org.ndgraph.Ops;

/** Returns from main while the engine's threads, OpenBLAS's and a daemon's are all about. */
public final class BusyExit {
  private BusyExit() {}

  public static void main(String[] arguments) {
    Graph graph = Graph.load(Path.of(arguments[0]));
    NDArray points = NDArray.of(new float[40_000], 20_000, 2);
    Thread daemon = new Thread(() -> {
      while (true) {
        graph.run(Map.of("points", points));
      }
    });
    daemon.setDaemon(true);
    daemon.start();
    graph.run(Map.of("points", points));
    System.out.println(Ops.cholesky(NDArray.of(new float[] {4}, 1, 1)));
  }
}
