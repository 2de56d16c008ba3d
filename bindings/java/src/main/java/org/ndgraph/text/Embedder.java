package org.ndgraph.text;

import ai.djl.huggingface.tokenizers.Encoding;
import com.google.gson.JsonElement;
import com.google.gson.JsonParser;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.ndgraph.text.EncoderOptions.Pooling;

/**
 * Turns texts into vectors with a sentence embedding model. Any number of threads may share one.
 *
 * <pre>
 * try (Embedder embedder = new Embedder(ModelFiles.inFolder(Path.of("all-MiniLM-L6-v2")))) {
 *   float[] vector = embedder.embed("A cat sleeps on the sofa.");
 * }
 * </pre>
 */
public final class Embedder implements AutoCloseable {
  /** The vectors are in the order of the texts, whose tokens are counted together. */
  public record Embeddings(List<float[]> vectors, int tokens) {}

  private static final String POOLING_FILE = "1_Pooling/config.json";
  private static final Map<String, Pooling> POOLING_FLAGS = Map.of("pooling_mode_mean_tokens", Pooling.MEAN,
      "pooling_mode_cls_token", Pooling.CLS, "pooling_mode_lasttoken", Pooling.LAST);
  private static final Map<String, Pooling> POOLING_NAMES =
      Map.of("mean", Pooling.MEAN, "cls", Pooling.CLS, "lasttoken", Pooling.LAST);

  private final Encoder encoder;
  private final Pooling pooling;
  private final boolean normalizes;

  public Embedder(ModelFiles files) {
    this(files, EncoderOptions.DEFAULT);
  }

  public Embedder(ModelFiles files, EncoderOptions options) {
    pooling = options.pooling() != null ? options.pooling() : poolingOf(files);
    normalizes = options.normalize();
    encoder = new Encoder(files, options);
  }

  /** A folder from Sentence Transformers says how to pool. Otherwise BGE's models use CLS, and most others the mean. */
  private static Pooling poolingOf(ModelFiles files) {
    return files.readBeside(POOLING_FILE).map(text -> poolingIn(text, files))
        .orElse(files.name().matches("(.*[/\\\\-])?bge-.*") ? Pooling.CLS : Pooling.MEAN);
  }

  private static Pooling poolingIn(String json, ModelFiles files) {
    try {
      Map<String, JsonElement> settings = JsonParser.parseString(json).getAsJsonObject().asMap();
      List<Pooling> chosen = settings.containsKey("pooling_mode")
          ? Collections.singletonList(POOLING_NAMES.get(settings.get("pooling_mode").getAsString()))
          : settings.keySet().stream()
              .filter(key -> key.startsWith("pooling_mode_") && settings.get(key).getAsBoolean())
              .map(POOLING_FLAGS::get).toList();
      if (chosen.size() == 1 && chosen.get(0) != null) {
        return chosen.get(0);
      }
    } catch (RuntimeException cause) {
      throw ModelFiles.badFile("cannot read " + POOLING_FILE + " of " + files.name() + ": " + cause, cause);
    }
    throw ModelFiles.badFile(POOLING_FILE + " of " + files.name() + ": expected pooling by the mean, the CLS token or "
        + "the last token, got " + json, null);
  }

  public float[] embed(String text) {
    return embedAll(Collections.singletonList(text)).vectors().get(0);
  }

  /** Embeds the texts in batches, which is faster than one at a time. */
  public Embeddings embedAll(List<String> texts) {
    List<Encoding> tokens = texts.stream().map(text -> encoder.tokenize(text, null)).toList();
    return new Embeddings(encoder.run(tokens, this::pooled), Encoder.countTokens(tokens));
  }

  private float[] pooled(Encoder.Vectors tokens) {
    int first = pooling == Pooling.LAST ? Math.max(tokens.count() - 1, 0) : 0;
    int count = pooling == Pooling.MEAN ? tokens.count() : Math.min(tokens.count(), 1);
    float[] elements = tokens.elements();
    float[] vector = new float[tokens.width()];
    for (int token = first; token < first + count; token++) {
      int start = tokens.offset() + token * vector.length;
      for (int i = 0; i < vector.length; i++) {
        vector[i] += elements[start + i];
      }
    }
    double squares = 0;
    for (float element : vector) {
      squares += element * element;
    }
    float divisor = normalizes ? (float) Math.sqrt(squares) : count;
    for (int i = 0; divisor > 0 && i < vector.length; i++) {
      vector[i] /= divisor;
    }
    return vector;
  }

  @Override
  public void close() {
    encoder.close();
  }
}
