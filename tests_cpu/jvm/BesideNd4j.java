import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.memory.conf.WorkspaceConfiguration;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.ndgraph.GraphOptions;
import org.ndgraph.Ndgraph;
import org.ndgraph.nd4j.Nd4jArrays;
import org.ndgraph.nd4j.SameDiffGraph;

/** Compares the adapter with ND4J in one process. Usage: GRAPH ndgraph|nd4j, which names the first to load. */
final class BesideNd4j {
  private BesideNd4j() {}

  public static void main(String[] arguments) throws Exception {
    if (arguments[1].equals("ndgraph")) {
      Ndgraph.version();
    }
    Map<String, INDArray> feeds = Map.of("points", Nd4j.rand(2, 50).transpose());
    SameDiff theirs = SameDiff.fromFlatFile(new File(arguments[0]));
    INDArray expected = theirs.outputSingle(feeds, "probabilities");
    for (SameDiffGraph ours : List.of(SameDiffGraph.fromFlatFile(new File(arguments[0])),
        SameDiffGraph.of(theirs, GraphOptions.DEFAULT))) {
      System.out.println(ours.outputSingle(feeds, "probabilities").equalsWithEps(expected, 1e-5));
    }
    INDArray numbers = Nd4j.linspace(0, 11, 12).reshape(3, 4);
    for (DataType dtype : List.of(DataType.DOUBLE, DataType.HALF, DataType.BFLOAT16, DataType.LONG, DataType.UBYTE,
        DataType.UINT32, DataType.SHORT, DataType.BOOL)) {
      System.out.println(survives(numbers.castTo(dtype).getColumn(1)));
    }
    System.out.println(survives(Nd4j.scalar(2.5f)) && survives(Nd4j.create("a", "bc")));
    System.out.println(Nd4jArrays.toNd4j(Nd4jArrays.fromNd4j(Nd4j.create(DataType.FLOAT, 0, 3))).size(1) == 3);
    System.out.println(outlivesWorkspaces());
  }

  /** Each use of a workspace overwrites the arrays of the last. */
  private static boolean outlivesWorkspaces() {
    SameDiff source = SameDiff.create();
    source.placeHolder("x", DataType.FLOAT, -1).mul("y", 10).sum("loss").markAsLoss();
    SameDiffGraph graph = SameDiffGraph.of(source, GraphOptions.DEFAULT);
    WorkspaceConfiguration reused = WorkspaceConfiguration.builder().initialSize(1 << 20).build();
    List<INDArray> kept = new ArrayList<>();
    for (int turn = 1; turn <= 3; turn++) {
      try (MemoryWorkspace scope = Nd4j.getWorkspaceManager().getAndActivateWorkspace(reused, "reused")) {
        Map<String, INDArray> feeds = Map.of("x", Nd4j.create(new float[] {turn}));
        kept.add(graph.outputSingle(feeds, "y"));
        kept.add(graph.calculateGradients(feeds, "x").get("x"));
      }
    }
    return kept.stream().map(each -> each.getInt(0)).toList().equals(List.of(10, 10, 20, 10, 30, 10));
  }

  private static boolean survives(INDArray array) {
    INDArray back = Nd4jArrays.toNd4j(Nd4jArrays.fromNd4j(array));
    return back.dataType() == array.dataType() && back.toString().equals(array.toString());
  }
}
