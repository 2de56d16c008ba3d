import java.io.File;
import java.util.Arrays;
import java.util.List;
import java.util.Locale;
import java.util.function.IntFunction;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.weights.WeightInitUniform;
import org.deeplearning4j.zoo.ZooModel;
import org.deeplearning4j.zoo.model.LeNet;
import org.deeplearning4j.zoo.model.ResNet50;
import org.deeplearning4j.zoo.model.TextGenerationLSTM;
import org.deeplearning4j.zoo.model.TinyYOLO;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.ndgraph.GraphOptions;
import org.ndgraph.nd4j.Dl4jNetwork;

/**
 * Times the networks of DL4J's zoo on nd4j-native and through the adapter, in turns. bench/dl4j.py runs it. Usage:
 * FOLDER ROUNDS NAME..., and the folder gets each network's zip and batch.
 */
final class Dl4jZoo {
  private static final long NANOSECONDS_IN_TURN = 400_000_000;
  private static final int WARMING_ROUNDS = 3;

  private record Network(String name, ZooModel<?> model, int batch, IntFunction<DataSet> data) {}

  private static final List<Network> NETWORKS = List.of(
      new Network("LeNet", LeNet.builder().numClasses(10).build(), 64,
          batch -> new DataSet(Nd4j.rand(batch, 784), classes(batch, 10))),
      // With the zoo's own first weights the softmax saturates, and would hide any error.
      new Network("ResNet-50", ResNet50.builder().numClasses(1000).weightInit(new WeightInitUniform()).build(), 8,
          batch -> new DataSet(Nd4j.rand(batch, 3, 224, 224), classes(batch, 1000))),
      // At the zoo's own rate, training on noise diverges in two steps.
      new Network("TinyYOLO", TinyYOLO.builder().numClasses(20).updater(new Adam(1e-5)).build(), 4,
          batch -> new DataSet(Nd4j.rand(batch, 3, 416, 416), boxes(batch))),
      new Network("LSTM", TextGenerationLSTM.builder().totalUniqueCharacters(77).inputShape(new int[] {50, 77})
          .build(), 32,
          batch -> new DataSet(text(batch), text(batch))));

  private Dl4jZoo() {}

  public static void main(String[] arguments) throws Exception {
    int rounds = Integer.parseInt(arguments[1]);
    for (Network network : NETWORKS) {
      if (List.of(arguments).contains(network.name())) {
        compare(network, new File(arguments[0], network.name()), rounds);
      }
    }
  }

  private static void compare(Network network, File stem, int rounds) throws Exception {
    Model theirs = network.model().init();
    DataSet data = network.data().apply(network.batch());
    try (Dl4jNetwork ours = Dl4jNetwork.of(theirs, GraphOptions.DEFAULT)) {
      ours.save(new File(stem + ".zip"));
      Nd4j.saveBinary(data.getFeatures(), new File(stem + ".features.bin"));
      Nd4j.saveBinary(data.getLabels(), new File(stem + ".labels.bin"));
      for (int batch : new int[] {1, network.batch()}) {
        INDArray x = network.data().apply(batch).getFeatures();
        INDArray expected = output(theirs, x);
        double error = ours.output(x).sub(expected).amaxNumber().doubleValue() / expected.amaxNumber().doubleValue();
        report(network, "output", batch, inTurns(rounds, () -> ours.output(x), () -> output(theirs, x)), error);
      }
      double[] seconds = inTurns(rounds, () -> ours.fit(data), () -> fit(theirs, data));
      report(network, "fit", network.batch(), seconds, 0);
    }
  }

  private static INDArray output(Model model, INDArray x) {
    return model instanceof ComputationGraph graph ? graph.outputSingle(x) : ((MultiLayerNetwork) model).output(x);
  }

  private static void fit(Model model, DataSet data) {
    if (model instanceof ComputationGraph graph) {
      graph.fit(data);
    } else {
      ((MultiLayerNetwork) model).fit(data);
    }
  }

  /** Gives each one's median seconds. A pause lets the other's threads go to sleep. */
  private static double[] inTurns(int rounds, Runnable... runs) throws InterruptedException {
    double[][] seconds = new double[runs.length][rounds];
    for (int round = -WARMING_ROUNDS; round < rounds; round++) {
      for (int i = 0; i < runs.length; i++) {
        Thread.sleep(50);
        long start = System.nanoTime();
        int count = 0;
        for (; System.nanoTime() - start < NANOSECONDS_IN_TURN; count++) {
          runs[i].run();
        }
        seconds[i][Math.max(round, 0)] = (System.nanoTime() - start) * 1e-9 / count;
      }
    }
    return Arrays.stream(seconds).mapToDouble(each -> Arrays.stream(each).sorted().toArray()[rounds / 2]).toArray();
  }

  private static void report(Network network, String call, int batch, double[] seconds, double error) {
    System.out.printf(Locale.ROOT, "%s %s %d %g %g %g%n", network.name(), call, batch, seconds[0], seconds[1], error);
  }

  private static INDArray classes(int rows, int count) {
    INDArray labels = Nd4j.zeros(rows, count);
    for (int row = 0; row < rows; row++) {
      labels.putScalar(row, Nd4j.getRandom().nextInt(count), 1);
    }
    return labels;
  }

  private static INDArray text(int batch) {
    return classes(batch * 50, 77).reshape(batch, 50, 77).permute(0, 2, 1).dup('c');
  }

  /** Each image has one object, in a cell on the diagonal. */
  private static INDArray boxes(int batch) {
    INDArray labels = Nd4j.zeros(batch, 24, 13, 13);
    for (int image = 0; image < batch; image++) {
      int cell = 2 + image;
      double[] numbers = {cell - 1, cell - 0.5, cell + 2, cell + 1.5, 1};
      for (int i = 0; i < numbers.length; i++) {
        labels.putScalar(new int[] {image, i, cell, cell}, numbers[i]);
      }
    }
    return labels;
  }
}
