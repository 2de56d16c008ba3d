package org.ndgraph.text;

import ai.djl.huggingface.tokenizers.Encoding;
import java.util.List;
import java.util.Objects;

/** Scores how well texts answer a query, with a cross-encoder model. Any number of threads may share one. */
public final class Reranker implements AutoCloseable {
  /** Each text has a logit, which is larger for a better answer. The tokens of all the pairs are counted together. */
  public record Scores(List<Double> logits, int tokens) {}

  private final Encoder encoder;
  private final String name;

  public Reranker(ModelFiles files) {
    this(files, EncoderOptions.DEFAULT);
  }

  /** The options' pooling and normalisation are not used. */
  public Reranker(ModelFiles files, EncoderOptions options) {
    encoder = new Encoder(files, options);
    name = files.name();
  }

  public Scores score(String query, List<String> texts) {
    List<Encoding> pairs =
        texts.stream().map(text -> encoder.tokenize(query, Objects.requireNonNull(text, "texts"))).toList();
    return new Scores(encoder.run(pairs, this::logit), Encoder.countTokens(pairs));
  }

  /** A model with two classes has the relevant one second, and the difference of their logits is its log-odds. */
  private double logit(Encoder.Vectors result) {
    if (result.count() != 1 || result.width() > 2) {
      throw ModelFiles.badFile("%s: expected a cross-encoder, with one or two logits for a pair, got %d numbers"
          .formatted(name, result.count() * result.width()), null);
    }
    float first = result.elements()[result.offset()];
    return result.width() == 1 ? first : result.elements()[result.offset() + 1] - first;
  }

  @Override
  public void close() {
    encoder.close();
  }
}
