import java.io.File;
import java.io.IOException;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.stream.IntStream;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.BatchNormalization;
import org.deeplearning4j.nn.conf.layers.ConvolutionLayer;
import org.deeplearning4j.nn.conf.layers.DenseLayer;
import org.deeplearning4j.nn.conf.layers.EmbeddingSequenceLayer;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.deeplearning4j.nn.conf.layers.SubsamplingLayer;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.TrainingConfig;
import org.nd4j.evaluation.classification.Evaluation;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.learning.config.RmsProp;

/**
 * Builds, fits, evaluates, saves and restores DL4J's networks and a SameDiff graph. Its arguments are the folder to
 * save in, and the one to restore from, which the other back end may have filled.
 */
final class NetworkProgram {
  private static final int STEPS = 5;

  private final File saved;
  private final File restored;

  private NetworkProgram(File saved, File restored) {
    this.saved = saved;
    this.restored = restored;
  }

  public static void main(String[] arguments) throws IOException {
    NetworkProgram program = new NetworkProgram(new File(arguments[0]), new File(arguments[1]));
    program.train("mlp", Results.floats(12, 6), labels(12, 3), () -> network(new Adam(0.01), InputType.feedForward(6),
        new DenseLayer.Builder().nOut(9).activation(Activation.TANH).build(),
        new DenseLayer.Builder().nOut(7).dropOut(0.8).activation(Activation.SWISH).build(), classifier()));
    program.train("cnn", Results.floats(6, 2, 9, 9), labels(6, 3), () -> network(new Nesterovs(0.05),
        InputType.convolutional(9, 9, 2),
        new ConvolutionLayer.Builder(3, 3).nOut(4).activation(Activation.RELU).build(),
        new BatchNormalization(), new SubsamplingLayer.Builder().kernelSize(2, 2).stride(2, 2).build(), classifier()));
    program.train("lstm", Results.filled(DataType.INT32, 0, 10, 4, 5).castTo(DataType.FLOAT), labels(4, 3, 5),
        () -> network(new RmsProp(0.001, 0.9, 1e-4), InputType.recurrent(10, 5),
            new EmbeddingSequenceLayer.Builder().nIn(10).nOut(6).build(),
            new LSTM.Builder().nOut(7).activation(Activation.TANH).build(),
            new RnnOutputLayer.Builder().nOut(3).activation(Activation.SOFTMAX).build()));
    program.trainGraph(Results.floats(12, 6), labels(12, 3));
  }

  private static INDArray labels(long... shape) {
    INDArray scores = Results.floats(shape);
    return scores.eq(scores.max(true, 1)).castTo(DataType.FLOAT);
  }

  private static Layer classifier() {
    return new OutputLayer.Builder().nOut(3).activation(Activation.SOFTMAX).build();
  }

  private static MultiLayerNetwork network(IUpdater updater, InputType input, Layer... layers) {
    MultiLayerNetwork network = new MultiLayerNetwork(
        new NeuralNetConfiguration.Builder().seed(5).updater(updater).l2(1e-3).list(layers)
            .setInputType(input).build());
    network.init();
    return network;
  }

  private static MultiLayerNetwork fitted(MultiLayerNetwork network, INDArray features, INDArray labels) {
    for (int step = 0; step < STEPS; step++) {
      network.fit(features, labels);
    }
    return network;
  }

  private void train(String name, INDArray features, INDArray labels, Supplier<MultiLayerNetwork> build)
      throws IOException {
    MultiLayerNetwork network = build.get();
    Results.show(name + " first weights", network::params);
    Results.show(name + " weights", () -> fitted(network, features, labels).params());
    Results.show(name + " score", network::score);
    Results.show(name + " accuracy", () -> {
      Evaluation evaluation = new Evaluation();
      evaluation.eval(labels, network.output(features));
      return evaluation.accuracy();
    });
    network.save(new File(saved, name + ".zip"));
    Results.show(name + " restored",
        () -> MultiLayerNetwork.load(new File(restored, name + ".zip"), true).output(features));
    // Each thread has its own generator and workspaces, so all must reach the same weights.
    List<INDArray> apart = IntStream.range(0, 4).parallel()
        .mapToObj(thread -> fitted(build.get(), features, labels).params()).toList();
    Results.show(name + " in threads", () -> Nd4j.vstack(apart));
  }

  private void trainGraph(INDArray features, INDArray labels) {
    SameDiff graph = SameDiff.create();
    SDVariable x = graph.placeHolder("x", DataType.FLOAT, -1, 6);
    SDVariable product = x.mmul(graph.var("w1", Results.floats(6, 8)));
    SDVariable hidden = graph.nn.gelu(product.add(graph.var("b", Results.floats(8))));
    SDVariable scores = graph.nn.layerNorm(hidden, graph.var("gain", Results.floats(8)), false, 1)
        .mmul(graph.var("w2", Results.floats(8, 3)));
    graph.nn.softmax("y", scores);
    graph.loss.softmaxCrossEntropy("loss", graph.placeHolder("labels", DataType.FLOAT, -1, 3), scores, null);
    graph.setTrainingConfig(TrainingConfig.builder().updater(new Adam(0.01)).dataSetFeatureMapping("x")
        .dataSetLabelMapping("labels").build());
    Map<String, INDArray> feeds = Map.of("x", features, "labels", labels);
    Results.show("graph gradient", () -> graph.calculateGradients(feeds, "w1").get("w1"));
    for (int step = 0; step < STEPS; step++) {
      graph.fit(new DataSet(features, labels));
    }
    graph.save(new File(saved, "graph.fb"), true);
    Results.show("graph restored", () -> SameDiff.load(new File(restored, "graph.fb"), true).outputSingle(feeds, "y"));
    Results.show("graph in threads",
        () -> Nd4j.vstack(IntStream.range(0, 4).parallel().mapToObj(each -> graph.outputSingle(feeds, "y")).toList()));
  }
}
