import java.io.File;
import java.util.Arrays;
import java.util.Map;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.ndgraph.NDArray;
import org.ndgraph.Ops;
import org.ndgraph.nd4j.SameDiffGraph;

/**
 * Prints median microseconds: of a tiny addition in ndgraph and in ND4J, and of a tiny graph's run on ND4J's arrays and
 * on ours. Results are left to the collector.
 */
final class EagerOps {
  private static final int ROUNDS = 15;
  private static final int CALLS = 100_000;

  private EagerOps() {}

  public static void main(String[] arguments) {
    NDArray ours = NDArray.of(new float[4], 2, 2);
    INDArray theirs = Nd4j.create(new float[2][2]);
    SameDiffGraph moons = SameDiffGraph.fromFlatFile(new File(arguments[0]));
    Runnable[] calls = {() -> Ops.add(ours, ours), () -> theirs.add(theirs),
        () -> moons.output(Map.of("points", theirs), "moon"), () -> moons.graph().run(Map.of("points", ours), "moon")};
    double[][] times = new double[calls.length][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
      for (int kind = 0; kind < calls.length; kind++) {
        long start = System.nanoTime();
        for (int call = 0; call < CALLS; call++) {
          calls[kind].run();
        }
        times[kind][round] = (System.nanoTime() - start) / 1e3 / CALLS;
      }
    }
    for (double[] each : times) {
      Arrays.sort(each);
      System.out.println(each[ROUNDS / 2]);
    }
  }
}
