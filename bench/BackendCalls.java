import static org.nd4j.linalg.indexing.NDArrayIndex.all;
import static org.nd4j.linalg.indexing.NDArrayIndex.interval;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Random;
import java.util.Scanner;
import org.bytedeco.javacpp.Pointer;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.TrainingConfig;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.ops.transforms.Transforms;

/**
 * Times plain ND4J and DL4J code, on whichever back end is on the class path. It prints its cases' names, and then
 * answers each line "SECONDS NAME" with the seconds of one call and the bytes of the process. Its lines start
 * with ">", since libnd4j prints too.
 */
public final class BackendCalls {
  private static final Map<String, Runnable> CASES = new LinkedHashMap<>();

  private BackendCalls() {}

  public static void main(String[] arguments) {
    addNetworks();
    addTransformer();
    addCalls("small", 8);
    addCalls("large", 1000);
    System.out.println("\n> " + String.join(";", CASES.keySet()));
    for (Scanner requests = new Scanner(System.in); requests.hasNext(); ) {
      long budget = (long) (Double.parseDouble(requests.next()) * 1e9);
      Runnable call = CASES.get(requests.nextLine().strip());
      long start = System.nanoTime();
      long count = 0;
      do {
        call.run();
        count++;
      } while (System.nanoTime() - start < budget);
      System.out.println("\n> " + (System.nanoTime() - start) * 1e-9 / count + " " + Pointer.physicalBytes());
    }
  }

  private static void addCalls(String size, int n) {
    INDArray a = Nd4j.rand(n, n);
    INDArray b = Nd4j.rand(n, n);
    INDArray row = Nd4j.rand(1, n);
    INDArray sums = Nd4j.zeros(n, n);
    int[] rows = new Random(1).ints(n / 2, 0, n).toArray();
    CASES.put("zeros, " + size, () -> Nd4j.zeros(n, n));
    CASES.put("rand, " + size, () -> Nd4j.rand(n, n));
    CASES.put("dup, " + size, a::dup);
    CASES.put("transpose and dup, " + size, () -> a.transpose().dup('c'));
    CASES.put("slice and dup, " + size, () -> a.get(all(), interval(1, n / 2)).dup());
    CASES.put("castTo, " + size, () -> a.castTo(DataType.DOUBLE));
    CASES.put("add, " + size, () -> a.add(b));
    CASES.put("addi, " + size, () -> sums.addi(b));
    CASES.put("mul by a number, " + size, () -> a.mul(0.5));
    CASES.put("addRowVector, " + size, () -> a.addRowVector(row));
    CASES.put("gt, " + size, () -> a.gt(0.5));
    CASES.put("tanh, " + size, () -> Transforms.tanh(a));
    CASES.put("softmax, " + size, () -> Transforms.softmax(a));
    CASES.put("sumNumber, " + size, a::sumNumber);
    CASES.put("mean of columns, " + size, () -> a.mean(0));
    CASES.put("std of rows, " + size, () -> a.std(1));
    CASES.put("argMax, " + size, () -> a.argMax(1));
    CASES.put("concat, " + size, () -> Nd4j.concat(1, a, b));
    CASES.put("getRows, " + size, () -> a.getRows(rows));
    CASES.put("mmul, " + size, () -> a.mmul(b));
  }

  private static void addNetworks() {
    addNetwork("MLP", InputType.feedForward(784), Nd4j.rand(128, 784), labels(128, 10), dense(512), dense(256),
        new OutputLayer.Builder().nOut(10).activation(Activation.SOFTMAX).build());
    addNetwork("LeNet", InputType.convolutional(28, 28, 1), Nd4j.rand(new long[] {64, 1, 28, 28}), labels(64, 10),
        convolution(20), pooling(), convolution(50), pooling(), dense(500),
        new OutputLayer.Builder().nOut(10).activation(Activation.SOFTMAX).build());
    addNetwork("LSTM", InputType.recurrent(64), Nd4j.rand(new long[] {32, 64, 50}), labels(32, 64, 50),
        new LSTM.Builder().nOut(200).activation(Activation.TANH).build(),
        new RnnOutputLayer.Builder().nOut(64).activation(Activation.SOFTMAX).build());
  }

  private static Layer dense(int width) {
    return new DenseLayer.Builder().nOut(width).activation(Activation.RELU).build();
  }

  private static Layer convolution(int filters) {
    return new ConvolutionLayer.Builder(5, 5).nOut(filters).activation(Activation.RELU).build();
  }

  private static Layer pooling() {
    return new SubsamplingLayer.Builder().kernelSize(2, 2).stride(2, 2).build();
  }

  private static INDArray labels(long... shape) {
    INDArray scores = Nd4j.rand(shape);
    return scores.eq(scores.max(true, 1)).castTo(DataType.FLOAT);
  }

  private static void addNetwork(String name, InputType input, INDArray features, INDArray labels, Layer... layers) {
    MultiLayerNetwork network = new MultiLayerNetwork(
        new NeuralNetConfiguration.Builder().seed(1).updater(new Adam(1e-4)).list(layers).setInputType(input).build());
    network.init();
    CASES.put(name + " output", () -> network.output(features));
    CASES.put(name + " fit", () -> network.fit(features, labels));
  }

  /** It has two layers of width 128 with four heads, and reads 16 sequences of 64 tokens. */
  private static void addTransformer() {
    SameDiff graph = SameDiff.create();
    SDVariable x = graph.placeHolder("x", DataType.FLOAT, -1, 128);
    for (int layer = 0; layer < 2; layer++) {
      SDVariable scores = graph.mmul(heads(x), heads(x), false, true, false).mul(Math.pow(32, -0.5));
      SDVariable mixed = graph.mmul(graph.nn.softmax(scores, 3), heads(x)).permute(0, 2, 1, 3).reshape(-1, 128);
      x = normalized(x.add(linear(mixed, 128, 128)));
      x = normalized(x.add(linear(graph.nn.gelu(linear(x, 128, 512)), 512, 128)));
    }
    SDVariable scores = linear(x, 128, 10).rename("scores");
    graph.loss.softmaxCrossEntropy(graph.placeHolder("labels", DataType.FLOAT, -1, 10), scores, null);
    graph.setTrainingConfig(TrainingConfig.builder().updater(new Adam(1e-4)).dataSetFeatureMapping("x")
        .dataSetLabelMapping("labels").build());
    DataSet batch = new DataSet(Nd4j.rand(16 * 64, 128), labels(16 * 64, 10));
    CASES.put("transformer output", () -> graph.outputSingle(Map.of("x", batch.getFeatures()), "scores"));
    CASES.put("transformer fit", () -> graph.fit(batch));
  }

  private static SDVariable heads(SDVariable x) {
    return linear(x, 128, 128).reshape(-1, 64, 4, 32).permute(0, 2, 1, 3);
  }

  private static SDVariable linear(SDVariable x, int inputs, int outputs) {
    SameDiff graph = x.getSameDiff();
    SDVariable weights = graph.var(Nd4j.randn(inputs, outputs).divi(Math.sqrt(inputs)));
    return x.mmul(weights).add(graph.var(Nd4j.zeros(outputs)));
  }

  private static SDVariable normalized(SDVariable x) {
    return x.getSameDiff().nn.layerNorm(x, x.getSameDiff().var(Nd4j.ones(128)), false, 1);
  }
}
