import java.util.Arrays;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.ndgraph.NDArray;
import org.ndgraph.Ops;

/** Prints the median microseconds of a tiny addition in ndgraph and in ND4J. Results are left to the collector. */
final class EagerOps {
  private static final int ROUNDS = 15;
  private static final int CALLS = 100_000;

  private EagerOps() {}

  public static void main(String[] arguments) {
    NDArray ours = NDArray.of(new float[4]);
    INDArray theirs = Nd4j.create(new float[4]);
    Runnable[] additions = {() -> Ops.add(ours, ours), () -> theirs.add(theirs)};
    double[][] times = new double[additions.length][ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
      for (int engine = 0; engine < additions.length; engine++) {
        long start = System.nanoTime();
        for (int call = 0; call < CALLS; call++) {
          additions[engine].run();
        }
        times[engine][round] = (System.nanoTime() - start) / 1e3 / CALLS;
      }
    }
    for (double[] each : times) {
      Arrays.sort(each);
      System.out.println(each[ROUNDS / 2]);
    }
  }
}
