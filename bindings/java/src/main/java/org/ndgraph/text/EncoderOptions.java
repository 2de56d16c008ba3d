package org.ndgraph.text;

import java.util.Objects;
import org.ndgraph.GraphOptions;
import org.ndgraph.NdgraphException;

/**
 * Chooses how texts are encoded, as in {@code EncoderOptions.DEFAULT.withMaxTokens(256)}.
 *
 * @param graph the device, the threads and the precision
 * @param maxTokens the length at which a text is cut; 0 takes the tokenizer's own limit, or else 512
 * @param pooling how an embedder makes one vector of a text's tokens; null takes the model's own way
 * @param normalize whether an embedder scales each vector to length 1; by default it does
 */
public record EncoderOptions(GraphOptions graph, int maxTokens, Pooling pooling, boolean normalize) {
  public static final EncoderOptions DEFAULT = new EncoderOptions(GraphOptions.DEFAULT, 0, null, true);

  /** The vector is the mean of the tokens', the first token's, or the last token's. */
  public enum Pooling {
    MEAN, CLS, LAST
  }

  public EncoderOptions {
    Objects.requireNonNull(graph, "graph");
    if (maxTokens < 0) {
      throw new NdgraphException(NdgraphException.Status.INVALID_ARGUMENT,
          "maxTokens: expected 0 or more, got " + maxTokens);
    }
  }

  public EncoderOptions withGraph(GraphOptions value) {
    return new EncoderOptions(value, maxTokens, pooling, normalize);
  }

  public EncoderOptions withMaxTokens(int value) {
    return new EncoderOptions(graph, value, pooling, normalize);
  }

  public EncoderOptions withPooling(Pooling value) {
    return new EncoderOptions(graph, maxTokens, value, normalize);
  }

  public EncoderOptions withNormalize(boolean value) {
    return new EncoderOptions(graph, maxTokens, pooling, value);
  }
}
