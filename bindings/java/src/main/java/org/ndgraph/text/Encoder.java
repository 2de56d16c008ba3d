package org.ndgraph.text;

import ai.djl.huggingface.tokenizers.Encoding;
import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.LongStream;
import org.ndgraph.Graph;
import org.ndgraph.NDArray;
import org.ndgraph.NdgraphException;
import org.ndgraph.Scope;
import org.ndgraph.ValueInfo;

/** Runs an encoder model on texts, in batches of similar lengths. No text's result depends on the others. */
final class Encoder implements AutoCloseable {
  private static final String IDS = "input_ids";
  private static final Pattern LONE_SURROGATE = Pattern.compile("\\p{Cs}");
  private static final String MASK = "attention_mask";
  private static final Map<String, Function<Encoding, long[]>> INPUTS = Map.of(IDS, Encoding::getIds,
      MASK, Encoding::getAttentionMask, "token_type_ids", Encoding::getTypeIds,
      "position_ids", text -> LongStream.range(0, text.getIds().length).toArray());
  // These bound the memory of a batch's activations, which on the CPU should stay near the size of the cache.
  private static final int CPU_BATCH_TOKENS = 512;
  private static final int GPU_BATCH_TOKENS = 16384;
  /** Padding costs the CPU as much as real tokens do, so past this many tokens of it another batch begins. */
  private static final int CPU_MAX_PADDING = 24;

  /** One text's part of a result has a vector for each of its tokens, or one vector in all. */
  record Vectors(float[] elements, int offset, int count, int width) {}

  private final HuggingFaceTokenizer tokenizer;
  /** DJL frees a tokenizer at once, even while another thread is inside it. */
  private final ReadWriteLock closing = new ReentrantReadWriteLock();
  private final Graph graph;
  private final List<String> inputs;
  private final String output;
  private final boolean runsAlone;
  /** This is 0 unless the model takes only one length. */
  private final int fixedLength;

  Encoder(ModelFiles files, EncoderOptions options) {
    graph = files.loadGraph(options.graph());
    try {
      inputs = graph.inputs().stream().map(ValueInfo::name).toList();
      if (!inputs.contains(IDS) || !INPUTS.keySet().containsAll(inputs)) {
        throw ModelFiles.badFile("%s: expected an encoder with the input %s, and no others than %s, got %s"
            .formatted(files.name(), IDS, INPUTS.keySet().stream().sorted().toList(), inputs), null);
      }
      output = graph.outputs().get(0).name();
      fixedLength = fixedSize(1);
      runsAlone = fixedSize(0) != 0 || quantizesByBatch();
      tokenizer = files.loadTokenizer(tokenizerOptions(options.maxTokens() > 0 ? options.maxTokens() : fixedLength));
    } catch (RuntimeException failure) {
      graph.close();
      throw failure;
    }
  }

  private static Map<String, String> tokenizerOptions(int maxTokens) {
    String limit = String.valueOf(maxTokens);
    return maxTokens == 0 ? Map.of("padding", "false")
        : Map.of("padding", "false", "maxLength", limit, "modelMaxLength", limit);
  }

  private int fixedSize(int axis) {
    List<Object> shape = graph.inputs().get(inputs.indexOf(IDS)).shape();
    return shape != null && shape.size() > axis && shape.get(axis) instanceof Long size ? size.intValue() : 0;
  }

  /** Dynamic quantisation takes one scale for a whole batch, which would let each text change the others' results. */
  private boolean quantizesByBatch() {
    return ((List<?>) graph.describe().get("nodes")).stream().map(node -> ((Map<?, ?>) node).get("op").toString())
        .anyMatch(op -> op.contains("DynamicQuantize"));
  }

  /** Returns a text's tokens, or with a second text those of the pair. */
  Encoding tokenize(String text, String second) {
    Lock lock = closing.readLock();
    lock.lock();
    try {
      return second == null ? tokenizer.encode(wellFormed(text))
          : tokenizer.encode(wellFormed(text), wellFormed(second));
    } finally {
      lock.unlock();
    }
  }

  /** A text that was cut in the middle of a surrogate pair is no Unicode, and the tokenizer cannot take it. */
  private static String wellFormed(String text) {
    if (text == null) {
      throw new NdgraphException(NdgraphException.Status.INVALID_ARGUMENT, "expected a text, got null");
    }
    return LONE_SURROGATE.matcher(text).replaceAll("\uFFFD");
  }

  /** Counts the texts' own tokens, without those that the tokenizer adds. */
  static int countTokens(List<Encoding> texts) {
    return (int) texts.stream().flatMapToLong(text -> Arrays.stream(text.getSpecialTokenMask()))
        .filter(isSpecial -> isSpecial == 0).count();
  }

  /** Returns what the reader makes of each text's part of the model's first output. */
  <T> List<T> run(List<Encoding> texts, Function<Vectors, T> reader) {
    List<Integer> order = IntStream.range(0, texts.size()).boxed()
        .sorted(Comparator.comparingInt(index -> texts.get(index).getIds().length)).toList();
    List<Encoding> sorted = order.stream().map(texts::get).toList();
    List<T> results = new ArrayList<>(Collections.nCopies(texts.size(), null));
    for (int start = 0, end; start < sorted.size(); start = end) {
      end = endOfBatch(sorted, start);
      List<Vectors> parts = runBatch(sorted.subList(start, end));
      for (int row = 0; row < parts.size(); row++) {
        results.set(order.get(start + row), reader.apply(parts.get(row)));
      }
    }
    return results;
  }

  private int endOfBatch(List<Encoding> sorted, int start) {
    boolean isOnCpu = graph.options().device().equals("cpu");
    int maxTokens = isOnCpu ? CPU_BATCH_TOKENS : GPU_BATCH_TOKENS;
    int maxPadding = !inputs.contains(MASK) ? 0 : isOnCpu ? CPU_MAX_PADDING : maxTokens / 4;
    int tokens = sorted.get(start).getIds().length;
    int end = start + 1;
    for (; !runsAlone && end < sorted.size(); end++) {
      int length = sorted.get(end).getIds().length;
      long padded = (long) length * (end - start + 1);
      tokens += length;
      if (padded > maxTokens || padded - tokens > maxPadding) {
        break;
      }
    }
    return end;
  }

  private List<Vectors> runBatch(List<Encoding> batch) {
    int length = Math.max(fixedLength, batch.get(batch.size() - 1).getIds().length);
    try (Scope scope = new Scope()) {
      Map<String, NDArray> feeds = new HashMap<>();
      for (String name : inputs) {
        long[] elements = new long[batch.size() * length];
        for (int row = 0; row < batch.size(); row++) {
          long[] own = INPUTS.get(name).apply(batch.get(row));
          System.arraycopy(own, 0, elements, row * length, own.length);
        }
        feeds.put(name, NDArray.of(elements, batch.size(), length));
      }
      NDArray result = graph.run(feeds, output).get(output);
      float[] elements = result.toFloatArray();
      boolean hasTokens = result.shape().length == 3;
      int size = elements.length / batch.size();
      return IntStream.range(0, batch.size()).mapToObj(row -> new Vectors(elements, row * size,
          hasTokens ? batch.get(row).getIds().length : 1, hasTokens ? size / length : size)).toList();
    }
  }

  @Override
  public void close() {
    graph.close();
    closing.writeLock().lock();
    try {
      tokenizer.close();
    } finally {
      closing.writeLock().unlock();
    }
  }
}
