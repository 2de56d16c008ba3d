import java.nio.file.Path;
import java.util.Map;
import org.ndgraph.Graph;
import org.ndgraph.NDArray;

/** Classifies a point. Usage: java -cp ndgraph.jar Moons.java examples/moons.fb */
public final class Moons {
  private Moons() {}

  public static void main(String[] arguments) {
    try (Graph graph = Graph.load(Path.of(arguments[0]));
        NDArray points = NDArray.of(new float[] {1, -0.5f}, 1, 2);
        NDArray moon = graph.run(Map.of("points", points), "moon").get("moon")) {
      System.out.println("moon " + moon.toLongArray()[0]);
    }
  }
}
