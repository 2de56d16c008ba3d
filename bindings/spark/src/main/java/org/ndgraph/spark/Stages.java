package org.ndgraph.spark;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.spark.ml.param.Param;
import org.apache.spark.ml.param.Params;
import org.apache.spark.ml.param.StringArrayParam;
import org.apache.spark.ml.util.DefaultParamsReadable;
import org.apache.spark.ml.util.MLReader;
import org.apache.spark.ml.util.MLWriter;
import org.ndgraph.Graph;

/** Holds the parts of {@link GraphStage} that are not for users, which an interface cannot hide. */
final class Stages {
  private static final String GRAPH_FILE = "graph.fb";

  /** Spark's own check would not say what the choices are. */
  private static final class Choice extends Param<String> {
    private static final long serialVersionUID = 1;
    private final List<String> choices;

    Choice(Params stage, String name, String doc, List<String> choices) {
      super(stage, name, doc + ": one of " + choices);
      this.choices = choices;
    }

    @Override
    public void validate(String value) {
      if (value == null || !choices.contains(value)) {
        throw Problems.invalid("%s: expected one of %s, got '%s'", name(), choices, value);
      }
    }
  }

  private Stages() {}

  static Param<String> choice(Params stage, String name, String doc, String... choices) {
    return new Choice(stage, name, doc, List.of(choices));
  }

  static void setSharedDefaults(GraphStage<?> stage) {
    Stream.of(stage.inputs(), stage.outputs(), stage.vectorCols())
        .forEach(each -> stage.setDefault(each, new String[0]));
    stage.setDefault(stage.batchSize(), 32);
    stage.setDefault(stage.handleInvalid(), "error");
    stage.setDefault(stage.precision(), "float32");
  }

  @SuppressWarnings("unchecked")
  static <T extends GraphStage<T>, V> T with(GraphStage<T> stage, Param<V> param, V value) {
    return (T) stage.set(param, value);
  }

  /** Spark saves a list of strings, and has no parameter for a map. */
  static String[] alternating(Map<String, String> columns) {
    return columns.entrySet().stream()
        .flatMap(each -> Stream.of(each.getKey(), each.getValue()))
        .toArray(String[]::new);
  }

  static Map<String, String> paired(Params stage, StringArrayParam param) {
    String[] names = stage.getOrDefault(param);
    if (names.length % 2 != 0) {
      throw Problems.invalid("%s: expected a column after each name, got %s", param.name(), List.of(names));
    }
    Map<String, String> columns = new LinkedHashMap<>();
    for (int i = 0; i < names.length; i += 2) {
      columns.put(names[i], names[i + 1]);
    }
    return columns;
  }

  static MLWriter writer(Graph graph, MLWriter metadata) {
    return new MLWriter() {
      @Override
      public void saveImpl(String path) {
        // The metadata comes last, so that a stage that was cut short does not load.
        try {
          new Folder(sparkSession(), path).write(GRAPH_FILE, graph);
        } catch (IOException cause) {
          throw new UncheckedIOException(cause);
        }
        metadata.session(sparkSession()).saveImpl(path);
      }
    };
  }

  static <T extends GraphStage<T>> MLReader<T> reader(Class<T> kind) {
    return new MLReader<>() {
      @Override
      public T load(String path) {
        Object stage = new DefaultParamsReadable<>() {}.read().session(sparkSession()).load(path);
        if (!kind.isInstance(stage)) {
          throw Problems.invalid("%s: expected a %s, got a %s", path, kind.getSimpleName(),
              stage.getClass().getSimpleName());
        }
        try {
          return kind.cast(stage).setGraph(new Folder(sparkSession(), path).read(GRAPH_FILE));
        } catch (IOException cause) {
          throw new UncheckedIOException(cause);
        }
      }
    };
  }
}
