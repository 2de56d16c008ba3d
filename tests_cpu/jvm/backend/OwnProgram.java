import static org.nd4j.linalg.indexing.NDArrayIndex.interval;

import java.util.Map;
import java.util.function.Consumer;
import org.bytedeco.javacpp.Pointer;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.linalg.api.blas.Level2;
import org.nd4j.linalg.api.blas.Level3;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.DynamicCustomOp;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.nativeblas.NativeOpsHolder;

/** These calls have no right answer on nd4j-native, where several kill the JVM. So NumPy or a message is their test. */
final class OwnProgram {
  private OwnProgram() {}

  public static void main(String[] arguments) {
    mistakes();
    overlaps();
    blas();
    scanGradients();
    Results.show("kept views", OwnProgram::keptViews);
    Results.show("growth", () -> {
      INDArray large = Nd4j.ones(DataType.FLOAT, 4 << 20);
      long before = Pointer.physicalBytes();
      long most = before;
      for (int i = 0; i < 250; i++) {
        large = large.add(1);
        most = Math.max(most, Pointer.physicalBytes());
      }
      return most - before;
    });
  }

  /** Only a view of each hundredth array stays reachable, while the memory of the others is freed and used again. */
  private static INDArray keptViews() {
    INDArray[] kept = new INDArray[200];
    for (int i = 0; i < 100 * kept.length; i++) {
      INDArray array = Nd4j.zeros(DataType.FLOAT, i % 200 < 100 ? 4 : 4000).addi(i);
      kept[i / 100] = array.get(interval(1, 3));
      if (i % 5000 == 0) {
        System.gc();
      }
    }
    return Nd4j.stack(0, kept);
  }

  private static INDArray run(String op, INDArray output, INDArray... inputs) {
    return Nd4j.exec(DynamicCustomOp.builder(op).addInputs(inputs).addOutputs(output).build())[0];
  }

  private static void mistakes() {
    INDArray matrix = Results.floats(3, 4);
    Results.show("row past the end", () -> run("gather", Nd4j.create(1, 4), matrix, Nd4j.createFromArray(70_000_000)));
    Results.show("small output", () -> run("add", Nd4j.create(2), matrix, matrix));
    Results.show("sizes that differ", () -> run("matmul", Nd4j.create(3, 4), matrix, matrix));
    Results.show("huge strides", () -> Nd4j.create(matrix.data(), new long[] {3, 4}, new long[] {1 << 30, 1}, 0).sum());
    Results.show("huge view", () -> Nd4j.createBuffer(matrix.data(), 8, 1 << 30).getFloat(1 << 29));
    Results.show("closed", () -> {
      INDArray whole = Results.floats(3, 4);
      INDArray row = whole.getRow(1);
      whole.close();
      return row.sum();
    });
    Results.show("too large", () -> Nd4j.create(DataType.FLOAT, 1L << 45));
    Results.show("missing method", () -> NativeOpsHolder.getInstance().getDeviceNativeOps().createStream());
  }

  private static void overlaps() {
    Results.show("shifted", () -> {
      INDArray line = Nd4j.arange(3000).castTo(DataType.FLOAT);
      line.get(interval(1, 3000)).addi(line.get(interval(0, 2999)));
      return line;
    });
    Results.show("own transpose", () -> {
      INDArray square = Nd4j.arange(3600).castTo(DataType.FLOAT).reshape(60, 60);
      return square.subi(square.transpose());
    });
  }

  private static void scanGradients() {
    SameDiff graph = SameDiff.create();
    SDVariable x = graph.var("x", Results.floats(3, 4));
    x.add(graph.cumprod(x, false, false, 0)).add(graph.cumprod(x, false, true, 1).mul(2))
        .add(graph.cumsum(x, true, true, 1).mul(3)).sum().markAsLoss();
    Results.show("scanned", x::getArr);
    Results.show("gradient of scans", () -> graph.calculateGradients(Map.of(), "x").get("x"));
  }

  private static void blas() {
    INDArray a = Results.floats(4, 4).addi(Nd4j.eye(4).mul(3));
    INDArray b = Results.floats(4, 4);
    INDArray x = Results.floats(4);
    Results.show("a", () -> a);
    Results.show("b", () -> b);
    Results.show("x", () -> x);
    Level2 two = Nd4j.getBlasWrapper().level2();
    changed("ger", a, c -> two.ger('c', 2, x, b.getRow(0), c));
    changed("symv", x, y -> two.symv('c', 'U', 2, a, x, 0.5, y));
    changed("syr", a, c -> two.syr('c', 'L', 4, 2, x, c));
    changed("syr2", a, c -> two.syr2('c', 'U', 2, x, b.getRow(0), c));
    changed("trmv", x, y -> two.trmv('c', 'L', 'T', 'U', a, y));
    changed("trsv", x, y -> two.trsv('c', 'U', 'N', 'N', a, y));
    Level3 three = Nd4j.getBlasWrapper().level3();
    changed("symm", b, c -> three.symm('c', 'R', 'L', 2, a, b, 0.5, c));
    changed("syrk", b, c -> three.syrk('c', 'U', 'T', 2, a, 0.5, c));
    changed("syr2k", b, c -> three.syr2k('c', 'L', 'N', 2, a, b, 0, c));
    changed("trmm", b, c -> three.trmm('c', 'L', 'U', 'N', 'N', 2, a, c, null));
    changed("trsm", b, c -> three.trsm('c', 'R', 'L', 'T', 'N', 2, a, c));
    changed("rot", x, y -> Nd4j.getBlasWrapper().level1().rot(4, y, b.getRow(0).dup(), 0.6, 0.8));
    changed("eigenvectors", a, c -> Nd4j.getBlasWrapper().lapack().syev('V', 'L', c, Nd4j.create(4)));
  }

  private static void changed(String name, INDArray start, Consumer<INDArray> change) {
    Results.show(name, () -> {
      INDArray copy = start.dup();
      change.accept(copy);
      return copy;
    });
  }
}
