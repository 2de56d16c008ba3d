package org.ndgraph.langchain4j;

import dev.langchain4j.data.segment.TextSegment;
import dev.langchain4j.model.output.Response;
import dev.langchain4j.model.output.TokenUsage;
import dev.langchain4j.model.scoring.ScoringModel;
import java.util.List;
import org.ndgraph.text.EncoderOptions;
import org.ndgraph.text.ModelFiles;
import org.ndgraph.text.Reranker;

/** Reranks texts in this process, with a cross-encoder model. Any number of threads may share one. */
public final class NdgraphScoringModel implements ScoringModel, AutoCloseable {
  private final Reranker reranker;
  private final boolean givesProbabilities;

  /** The scores are logits, as those of LangChain4j's own ONNX model are. */
  public NdgraphScoringModel(ModelFiles files) {
    this(files, EncoderOptions.DEFAULT, false);
  }

  /** With `givesProbabilities`, a sigmoid takes each score to the range from 0 to 1. */
  public NdgraphScoringModel(ModelFiles files, EncoderOptions options, boolean givesProbabilities) {
    this.reranker = new Reranker(files, options);
    this.givesProbabilities = givesProbabilities;
  }

  @Override
  public Response<List<Double>> scoreAll(List<TextSegment> segments, String query) {
    Reranker.Scores found = reranker.score(query, segments.stream().map(TextSegment::text).toList());
    return Response.from(
        found.logits().stream().map(logit -> givesProbabilities ? 1 / (1 + Math.exp(-logit)) : logit).toList(),
        new TokenUsage(found.tokens()));
  }

  @Override
  public void close() {
    reranker.close();
  }
}
