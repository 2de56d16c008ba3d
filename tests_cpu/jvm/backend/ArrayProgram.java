import static org.nd4j.linalg.indexing.NDArrayIndex.all;
import static org.nd4j.linalg.indexing.NDArrayIndex.interval;

import java.io.File;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.function.BiFunction;
import java.util.function.UnaryOperator;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.memory.conf.WorkspaceConfiguration;
import org.nd4j.linalg.api.memory.enums.LearningPolicy;
import org.nd4j.linalg.api.memory.enums.LocationPolicy;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.DynamicCustomOp;
import org.nd4j.linalg.api.ops.impl.scatter.ScatterUpdate.UpdateOp;
import org.nd4j.linalg.api.ops.random.impl.BernoulliDistribution;
import org.nd4j.linalg.api.ops.random.impl.DropOutInverted;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.eigen.Eigen;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.BooleanIndexing;
import org.nd4j.linalg.indexing.conditions.Conditions;
import org.nd4j.linalg.inverse.InvertMatrix;
import org.nd4j.linalg.ops.transforms.Transforms;

/** Uses INDArrays as programs do. Its argument is a folder for files. */
final class ArrayProgram {
  /** Each gives an array with the elements of its argument, laid out in another way. */
  static final Map<String, UnaryOperator<INDArray>> LAYOUTS = new TreeMap<>(Map.of(
      "c", array -> array.dup('c'),
      "f", array -> array.dup('f'),
      "gaps", array -> Nd4j.zeros(array.dataType(), array.size(0) + 1, 2 * array.size(1))
          .get(interval(1, array.size(0) + 1), interval(0, 2, 2 * array.size(1))).assign(array)));

  private ArrayProgram() {}

  public static void main(String[] arguments) {
    LAYOUTS.forEach((name, layout) -> {
      arithmetic(name, layout);
      rearranging(name, layout);
      linearAlgebra(name, layout);
    });
    dtypes();
    randomNumbers();
    workspaces();
    files(new File(arguments[0]));
    Results.show("the custom ops", () -> new TreeMap<>(Nd4j.getExecutioner().getCustomOperations()).entrySet().stream()
        .map(each -> List.of(each.getKey(), each.getValue().getHash(), each.getValue().getNumInputs(),
            each.getValue().getNumOutputs(), each.getValue().getNumIArgs(), each.getValue().getNumTArgs(),
            each.getValue().isAllowsInplace())).toList());
  }

  /** The case runs twice, so that the second call finds what the first has prepared. */
  private static void twice(String name, UnaryOperator<INDArray> layout, BiFunction<INDArray, INDArray, ?> call) {
    for (String round : List.of("", ", again")) {
      INDArray a = layout.apply(Results.floats(6, 6));
      INDArray b = Results.floats(6, 6);
      Results.show(name + round, () -> call.apply(a, b));
    }
  }

  private static void arithmetic(String name, UnaryOperator<INDArray> layout) {
    twice(name + " add", layout, INDArray::add);
    twice(name + " in place", layout, (a, b) -> a.muli(b).subi(2).rdivi(3).addi(a));
    twice(name + " vectors", layout, (a, b) -> a.addiRowVector(b.getRow(1)).muliColumnVector(b.getColumn(2, true)));
    twice(name + " broadcast", layout, (a, b) -> a.reshape(6, 1, 6).sub(b));
    twice(name + " sums", layout, (a, b) -> Nd4j.stack(0, a.sum(0), a.mean(1), a.std(0), a.norm2(1), a.max(0)));
    twice(name + " kept axes", layout, (a, b) -> a.sum(true, 1));
    twice(name + " one value's variance", layout, (a, b) -> a.getRow(0, true).var(0).reshape(6));
    twice(name + " numbers", layout, (a, b) -> a.sumNumber().doubleValue() + a.distance2(b));
    twice(name + " argMax", layout, (a, b) -> a.argMax(1));
    twice(name + " cumsum", layout, (a, b) -> a.cumsumi(1));
    twice(name + " softmax", layout, (a, b) -> Transforms.softmax(a, false));
    twice(name + " distances", layout, (a, b) -> Transforms.allEuclideanDistances(a, b, 1));
    twice(name + " equals", layout, (a, b) -> List.of(a.equals(b), a.equals(a.mul(1 + 1e-6)), a.equals(a.add(1e-3))));
    twice(name + " conditions", layout, (a, b) -> {
      BooleanIndexing.replaceWhere(a, b, Conditions.lessThan(0));
      BooleanIndexing.replaceWhere(a, 9, Conditions.greaterThan(0.5));
      return a;
    });
  }

  private static void rearranging(String name, UnaryOperator<INDArray> layout) {
    twice(name + " assign", layout, (a, b) -> a.assign(b.reshape(4, 9)));
    twice(name + " concat", layout, (a, b) -> Nd4j.concat(1, a, b));
    twice(name + " flatten", layout, (a, b) -> Nd4j.toFlattened('f', a, b));
    twice(name + " tile", layout, (a, b) -> Nd4j.tile(a, 2, 1).repeat(1, 2));
    twice(name + " rows", layout, (a, b) -> a.getRows(4, 1, 4).getColumns(5, 0));
    twice(name + " tads", layout, (a, b) -> a.tensorAlongDimension(2, 0).add(a.tensorAlongDimension(3, 1)));
    twice(name + " element of a view", layout, (a, b) -> a.getColumn(0).reshape(6, 1).getRow(5).getDouble(0)
        + a.getColumn(0).reshape(6, 1).getDouble(5));
    twice(name + " sorted rows", layout, (a, b) -> Nd4j.sort(a, 1, true));
    twice(name + " sorted columns", layout, (a, b) -> Nd4j.sort(a, 0, false));
    twice(name + " shuffle", layout, (a, b) -> {
      Nd4j.shuffle(List.of(a, b), new Random(3), 1);
      return Nd4j.hstack(a, b);
    });
    twice(name + " scatter", layout, (a, b) -> {
      Nd4j.scatterUpdate(UpdateOp.ADD, a, Nd4j.createFromArray(5, 0), b.get(interval(0, 2), all()), 1);
      Nd4j.scatterUpdate(UpdateOp.MULTIPLY, a, Nd4j.createFromArray(1, 2), b.get(interval(2, 4), all()), 1);
      return a;
    });
    twice(name + " where", layout, (a, b) -> Nd4j.where(a.gt(0).dup('c'), null, null)[1]);
  }

  private static void linearAlgebra(String name, UnaryOperator<INDArray> layout) {
    twice(name + " mmul", layout, (a, b) -> a.mmul(b).mmul(a.getColumn(0, true)));
    twice(name + " gemm", layout, (a, b) -> Nd4j.gemm(a, b, b.dup('f'), true, false, 2, 0.5));
    twice(name + " mmul in place", layout, INDArray::mmuli);
    twice(name + " axpy", layout, (a, b) -> Nd4j.getBlasWrapper().axpy(0.5, b.getRow(0), a.getRow(1)));
    twice(name + " inverse", layout, (a, b) -> InvertMatrix.invert(a.add(Nd4j.eye(6).mul(5)), false));
    twice(name + " eigenvalues", layout, (a, b) -> Eigen.symmetricGeneralizedEigenvalues(a.add(a.transpose()), false));
    twice(name + " cholesky", layout, (a, b) -> {
      INDArray square = a.mmul(a.transpose()).addi(Nd4j.eye(6));
      Nd4j.getBlasWrapper().lapack().potrf(square, true);
      return square;
    });
    for (int rows : new int[] {4, 6, 12}) {
      twice(name + " lu of " + rows + " rows", layout, (a, b) -> {
        INDArray factors = Nd4j.vstack(a, b).get(interval(0, rows), all()).dup('c');
        INDArray swaps = Nd4j.getBlasWrapper().lapack().getrf(factors);
        return factors.addi(swaps.getInt(1));
      });
    }
  }

  private static void dtypes() {
    for (DataType dtype : List.of(DataType.DOUBLE, DataType.FLOAT16, DataType.BFLOAT16, DataType.INT8, DataType.UINT8,
        DataType.INT16, DataType.UINT16, DataType.INT32, DataType.UINT32, DataType.INT64, DataType.UINT64)) {
      INDArray whole = Results.filled(DataType.INT32, 1, 9, 3, 4).castTo(dtype);
      Results.show(dtype + " arithmetic", () -> whole.mul(whole).add(3).sub(whole.getRow(0)));
      Results.show(dtype + " reductions", () -> whole.sum(0).add(whole.max(0)));
      Results.show(dtype + " comparison", () -> whole.gt(4));
    }
    Results.show("booleans", () -> Transforms.and(Results.floats(9).gt(0), Transforms.not(Results.floats(9).gt(0))));
    Results.show("empty", () -> Nd4j.concat(0, Nd4j.create(DataType.FLOAT, 0, 3), Results.floats(2, 3)));
    Results.show("text", () -> Nd4j.exec(DynamicCustomOp.builder("compat_string_split")
        .addInputs(Nd4j.create("one two", "three"), Nd4j.scalar(" ")).build())[1]);
  }

  private static void randomNumbers() {
    for (char order : new char[] {'c', 'f'}) {
      Nd4j.getRandom().setSeed(12345);
      Results.show(order + " uniform", () -> Nd4j.rand(DataType.FLOAT, order, 5, 7));
      Results.show(order + " normal", () -> Nd4j.randn(DataType.FLOAT, order, new long[] {5, 7}));
      Results.show(order + " doubles", () -> Nd4j.rand(DataType.DOUBLE, order, 5, 7));
      Results.show(order + " bernoulli",
          () -> Nd4j.getExecutioner().exec(new BernoulliDistribution(Nd4j.create(new long[] {5, 7}, order), 0.3)));
      Results.show(order + " dropout",
          () -> Nd4j.getExecutioner().exec(new DropOutInverted(Results.floats(5, 7).dup(order), 0.6)));
      Results.show(order + " dropout into C order", () -> Nd4j.getExecutioner()
          .exec(new DropOutInverted(Results.floats(5, 7).dup(order), Nd4j.create(5, 7), 0.6)));
      Results.show(order + " single numbers", () -> List.of(Nd4j.getRandom().nextInt(), Nd4j.getRandom().nextLong(),
          Nd4j.getRandom().nextDouble(), Nd4j.getRandom().nextInt(10), Nd4j.getRandom().nextFloat()));
    }
  }

  private static void workspaces() {
    for (LocationPolicy place : List.of(LocationPolicy.RAM, LocationPolicy.MMAP)) {
      WorkspaceConfiguration settings = WorkspaceConfiguration.builder().initialSize(4096).policyLocation(place)
          .policyLearning(LearningPolicy.NONE).build();
      for (int cycle = 0; cycle < 3; cycle++) {
        try (MemoryWorkspace scope = Nd4j.getWorkspaceManager().getAndActivateWorkspace(settings, place.name())) {
          Results.show(scope.getId() + " workspace " + cycle, () -> Results.floats(20, 20).mul(2).sum(0));
        }
      }
    }
  }

  private static void files(File folder) {
    INDArray array = Results.floats(3, 4);
    Results.show("binary", () -> Nd4j.fromByteArray(Nd4j.toByteArray(array.transpose())));
    Results.show("npy", () -> {
      Nd4j.writeAsNumpy(array, new File(folder, "array.npy"));
      return Nd4j.createFromNpyFile(new File(folder, "array.npy"));
    });
    Results.show("npy bytes", () -> Nd4j.createNpyFromByteArray(Nd4j.toNpyByteArray(array.castTo(DataType.DOUBLE))));
    Results.show("data set", () -> {
      new DataSet(array, array.mul(2)).save(new File(folder, "set.bin"));
      DataSet loaded = new DataSet();
      loaded.load(new File(folder, "set.bin"));
      return loaded.getLabels();
    });
    Results.show("gzip", () -> Nd4j.getCompressor().decompress(Nd4j.getCompressor().compress(array, "GZIP")));
    Results.show("threshold", () -> Nd4j.getExecutioner()
        .thresholdDecode(Nd4j.getExecutioner().thresholdEncode(array, 0.5), Nd4j.zeros(3, 4)).add(array));
  }
}
