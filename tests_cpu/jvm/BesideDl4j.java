import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.deeplearning4j.datasets.iterator.utilty.ListDataSetIterator;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.graph.MergeVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.LSTM;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.deeplearning4j.nn.conf.layers.RnnOutputLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.SimpleRnn;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.autodiff.samediff.SDVariable;
import org.nd4j.autodiff.samediff.SameDiff;
import org.nd4j.autodiff.samediff.TrainingConfig;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.MultiDataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;
import org.ndgraph.GraphOptions;
import org.ndgraph.NdgraphException;
import org.ndgraph.nd4j.Dl4jNetwork;
import org.ndgraph.nd4j.Nd4jArrays;
import org.ndgraph.nd4j.SameDiffGraph;

/** Compares the adapters with DL4J and SameDiff in one process. It prints the name of each check that fails. */
final class BesideDl4j {
  private static GraphOptions options;

  private BesideDl4j() {}

  /** The argument is the device. */
  public static void main(String[] arguments) {
    options = GraphOptions.DEFAULT.withDevice(arguments[0]);
    Nd4j.getRandom().setSeed(23);
    compareLayers();
    compareGraphs();
    compareSameDiff();
    INDArray matrix = Nd4j.rand(4, 6);
    INDArray byColumns = matrix.dup('f');
    for (INDArray view : List.of(matrix.getRow(2), matrix.getColumn(3), matrix.transpose(), byColumns.getColumn(2))) {
      expect("view", view, Nd4jArrays.toNd4j(Nd4jArrays.fromNd4j(view)));
    }
    System.out.println("done");
  }

  private static NeuralNetConfiguration.Builder common() {
    return new NeuralNetConfiguration.Builder().seed(1).updater(new Adam(0.01));
  }

  private static void compareLayers() {
    MultiLayerNetwork theirs = new MultiLayerNetwork(common()
        .list(new LSTM.Builder().nOut(4).build(), new SimpleRnn.Builder().nOut(4).build(),
            new RnnOutputLayer.Builder(LossFunction.MSE).nOut(2).build())
        .setInputType(InputType.recurrent(3, RNNFormat.NCW)).build());
    theirs.init();
    INDArray x = Nd4j.rand(6, 3, 5);
    INDArray mask = Nd4j.rand(6, 5).gt(0.3).castTo(DataType.FLOAT);
    DataSet data = new DataSet(x, Nd4j.rand(6, 2, 5), mask, mask);
    MultiLayerNetwork copy = theirs.clone();
    try (Dl4jNetwork ours = Dl4jNetwork.of(theirs, options)) {
      expect("output", theirs.output(x), ours.output(x));
      expect("masked", theirs.output(x, false, mask, null), ours.output(new INDArray[] {x}, new INDArray[] {mask})[0]);
      for (INDArray step : List.of(x, Nd4j.rand(6, 3, 1), x)) {
        expect("rnnTimeStep", theirs.rnnTimeStep(step), ours.rnnTimeStep(step));
      }
      INDArray row = Nd4j.rand(6, 3);
      expect("a matrix as a step", theirs.rnnTimeStep(row.reshape(6, 3, 1)).reshape(6, 2), ours.rnnTimeStep(row));
      theirs.fit(new ListDataSetIterator<>(data.asList(), 2), 2);
      ours.fit(new ListDataSetIterator<>(data.asList(), 2), 2);
      expect("the state outlasts a fit", theirs.rnnTimeStep(x), ours.rnnTimeStep(x));
      ours.rnnClearPreviousState();
      expect("fit", theirs.output(x), ours.rnnTimeStep(x));
      List.of(1, 2, 3, 4).parallelStream().map(each -> ours.output(x)).toList()
          .forEach(each -> expect("threads", theirs.output(x), each));
      ours.copyTo(copy);
    }
    theirs.fit(data);
    copy.fit(data);
    expect("copyTo", theirs.params(), copy.params());
    expect("epochs", Nd4j.scalar(theirs.getEpochCount()), Nd4j.scalar(copy.getEpochCount()));
  }

  private static void compareGraphs() {
    ComputationGraph theirs = new ComputationGraph(common().graphBuilder().addInputs("b", "a")
        .addVertex("both", new MergeVertex(), "a", "b")
        .addLayer("wide", new OutputLayer.Builder(LossFunction.MSE).nIn(5).nOut(4).build(), "both")
        .addLayer("narrow", new OutputLayer.Builder(LossFunction.MSE).nIn(3).nOut(2).build(), "b")
        .setOutputs("wide", "narrow").build());
    theirs.init();
    INDArray[] x = {Nd4j.rand(4, 3), Nd4j.rand(4, 2)};
    MultiDataSet data = new MultiDataSet(x, new INDArray[] {Nd4j.rand(4, 4), Nd4j.rand(4, 2)});
    ComputationGraph copy = theirs.clone();
    try (Dl4jNetwork ours = Dl4jNetwork.of(theirs, options)) {
      theirs.fit(data);
      ours.fit(data);
      expect("the second output", theirs.output(x)[1], ours.output(x)[1]);
      ours.copyTo(copy);
      expect("copyTo a graph", theirs.params(), copy.params());
      ours.output(x[0]);
      System.out.println("too few inputs");
    } catch (NdgraphException error) {
      System.out.println(error.getMessage());
    }
  }

  private static void compareSameDiff() {
    SameDiff theirs = SameDiff.create();
    SDVariable guess = theirs.placeHolder("x", DataType.FLOAT, -1, 3).mmul("guess", theirs.var("w", Nd4j.rand(3, 2)));
    theirs.math.square(guess.sub(theirs.placeHolder("y", DataType.FLOAT, -1, 2))).mean("loss").markAsLoss();
    theirs.setTrainingConfig(TrainingConfig.builder().updater(new Adam(0.1)).dataSetFeatureMapping("x")
        .dataSetLabelMapping("y").build());
    DataSet data = new DataSet(Nd4j.rand(6, 3), Nd4j.rand(6, 2));
    try (SameDiffGraph ours = SameDiffGraph.of(theirs, options)) {
      theirs.fit(new ListDataSetIterator<>(new ArrayList<>(data.asList()), 2), 3);
      ours.fit(new ListDataSetIterator<>(data.asList(), 2), 3);
      Map<String, INDArray> feeds = Map.of("x", data.getFeatures());
      expect("SameDiff's fit", theirs.outputSingle(feeds, "guess"), ours.outputSingle(feeds, "guess"));
    }
  }

  private static void expect(String check, INDArray expected, INDArray actual) {
    if (!expected.equalShapes(actual)
        || expected.sub(actual).castTo(DataType.DOUBLE).amaxNumber().doubleValue() > 2e-5) {
      System.out.println(check);
    }
  }
}
