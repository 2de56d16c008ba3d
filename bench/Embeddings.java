import dev.langchain4j.data.embedding.Embedding;
import dev.langchain4j.data.segment.TextSegment;
import dev.langchain4j.model.embedding.onnx.allminilml6v2.AllMiniLmL6V2EmbeddingModel;
import dev.langchain4j.model.embedding.onnx.allminilml6v2q.AllMiniLmL6V2QuantizedEmbeddingModel;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.ndgraph.text.ModelFiles;
import org.springframework.ai.transformers.TransformersEmbeddingModel;

/** Times our embedding models beside their frameworks' own, in turns. embeddings.py runs it. */
public final class Embeddings {
  private static final String[] WORDS = ("the a of to and in that is for on with as by at from river market engine "
      + "quickly committee yesterday unbelievable photosynthesis announced customers library weather between "
      + "although refrigerator shipment contract delayed northern analysis , .").split(" ");
  private static final int TEXT_COUNT = 256;
  private static final Duration WARM_UP = Duration.ofSeconds(4);

  private interface Model extends Function<List<String>, List<float[]>> {}

  /** Each call embeds a batch of texts, whose lengths in words are spread evenly over a range. */
  private record Work(String name, int batch, int fewestWords, int mostWords) {
    List<List<String>> calls() {
      Random random = new Random(1);
      List<String> texts = IntStream.range(0, TEXT_COUNT).mapToObj(unused -> random
          .ints(random.nextInt(fewestWords, mostWords + 1), 0, WORDS.length).mapToObj(index -> WORDS[index])
          .collect(Collectors.joining(" "))).toList();
      return IntStream.range(0, TEXT_COUNT / batch).mapToObj(i -> texts.subList(i * batch, (i + 1) * batch)).toList();
    }
  }

  private Embeddings() {}

  private static Model of(dev.langchain4j.model.embedding.EmbeddingModel model) {
    return texts -> model.embedAll(texts.stream().map(TextSegment::from).toList()).content().stream()
        .map(Embedding::vector).toList();
  }

  private static Model ours(String framework, String name) {
    ModelFiles files = ModelFiles.onClassPath(name);
    return framework.equals("langchain4j") ? of(new org.ndgraph.langchain4j.NdgraphEmbeddingModel(files))
        : new org.ndgraph.springai.NdgraphEmbeddingModel(files)::embed;
  }

  private static Model theirs(String framework, String name) throws Exception {
    if (framework.equals("langchain4j")) {
      return of(name.endsWith("-q") ? new AllMiniLmL6V2QuantizedEmbeddingModel() : new AllMiniLmL6V2EmbeddingModel());
    }
    TransformersEmbeddingModel model = new TransformersEmbeddingModel();
    model.setDisableCaching(true);
    model.setModelResource("classpath:" + name + ".onnx");
    model.setTokenizerResource("classpath:" + name + "-tokenizer.json");
    model.afterPropertiesSet();
    return model::embed;
  }

  /** Returns the texts a second in one pass of all the callers together over the calls. None loaded the model. */
  private static double rate(Model model, List<List<String>> calls, int callers) throws Exception {
    Thread.sleep(100); // The other engine's threads spin for a while after its last run.
    AtomicInteger next = new AtomicInteger();
    Callable<Void> caller = () -> {
      for (int call = next.getAndIncrement(); call < calls.size(); call = next.getAndIncrement()) {
        model.apply(calls.get(call));
      }
      return null;
    };
    ExecutorService pool = Executors.newFixedThreadPool(callers);
    long start = System.nanoTime();
    for (Future<Void> each : pool.invokeAll(Collections.nCopies(callers, caller))) {
      each.get();
    }
    double seconds = (System.nanoTime() - start) / 1e9;
    pool.shutdown();
    return TEXT_COUNT / seconds;
  }

  /** Until the JVM has compiled both engines' code, its compiler keeps one of the cores busy. */
  private static void warmUp(Model model, List<List<String>> calls) throws Exception {
    for (long start = System.nanoTime(); System.nanoTime() - start < WARM_UP.toNanos();) {
      rate(model, calls, 1);
    }
  }

  private static double dot(float[] a, float[] b) {
    return IntStream.range(0, a.length).mapToDouble(i -> a[i] * b[i]).sum();
  }

  private static double leastSimilarity(List<Model> models, List<List<String>> calls) {
    double least = 1;
    for (List<String> call : calls) {
      List<float[]> a = models.get(0).apply(call);
      List<float[]> b = models.get(1).apply(call);
      for (int i = 0; i < call.size(); i++) {
        least = Math.min(least, dot(a.get(i), b.get(i)) / Math.sqrt(dot(a.get(i), a.get(i)) * dot(b.get(i), b.get(i))));
      }
    }
    return least;
  }

  public static void main(String[] arguments) throws Exception {
    String framework = arguments[0];
    String name = arguments[1];
    int turns = Integer.parseInt(arguments[2]);
    List<Model> models = List.of(ours(framework, name), theirs(framework, name));
    for (Work work : List.of(new Work("a sentence", 1, 4, 24), new Work("a paragraph", 1, 40, 100),
        new Work("16 texts", 16, 4, 100))) {
      List<List<String>> calls = work.calls();
      double similarity = leastSimilarity(models, calls);
      for (Model model : models) {
        warmUp(model, calls);
      }
      List<String> cells = new ArrayList<>(List.of(framework, name, work.name()));
      for (int callers : new int[] {1, 8}) {
        double[][] rates = new double[models.size()][turns];
        for (int turn = 0; turn < turns * models.size(); turn++) {
          rates[turn % 2][turn / 2] = rate(models.get(turn % 2), calls, callers);
        }
        double[] medians = Arrays.stream(rates).mapToDouble(each -> Arrays.stream(each).sorted().toArray()[turns / 2])
            .toArray();
        cells.add("%.0f | %.0f | %.2f".formatted(medians[0], medians[1], medians[0] / medians[1]));
      }
      System.out.printf("| %s | %.6f |%n", String.join(" | ", cells), similarity);
    }
  }
}
