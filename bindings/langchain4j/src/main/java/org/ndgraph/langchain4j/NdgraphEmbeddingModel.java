package org.ndgraph.langchain4j;

import dev.langchain4j.data.embedding.Embedding;
import dev.langchain4j.data.segment.TextSegment;
import dev.langchain4j.model.embedding.DimensionAwareEmbeddingModel;
import dev.langchain4j.model.output.Response;
import dev.langchain4j.model.output.TokenUsage;
import java.util.List;
import org.ndgraph.text.Embedder;
import org.ndgraph.text.EncoderOptions;
import org.ndgraph.text.ModelFiles;

/**
 * Embeds texts in this process, and gives the vectors of LangChain4j's own ONNX models. So
 * {@code new NdgraphEmbeddingModel(ModelFiles.onClassPath("all-minilm-l6-v2"))} replaces
 * {@code new AllMiniLmL6V2EmbeddingModel()}. Any number of threads may share one.
 */
public final class NdgraphEmbeddingModel extends DimensionAwareEmbeddingModel implements AutoCloseable {
  private final Embedder embedder;
  private final String name;

  public NdgraphEmbeddingModel(ModelFiles files) {
    this(files, EncoderOptions.DEFAULT);
  }

  public NdgraphEmbeddingModel(ModelFiles files, EncoderOptions options) {
    embedder = new Embedder(files, options);
    name = files.name();
  }

  @Override
  public Response<List<Embedding>> embedAll(List<TextSegment> segments) {
    Embedder.Embeddings found = embedder.embedAll(segments.stream().map(TextSegment::text).toList());
    return Response.from(found.vectors().stream().map(Embedding::from).toList(), new TokenUsage(found.tokens()));
  }

  @Override
  public String modelName() {
    return name;
  }

  @Override
  public void close() {
    embedder.close();
  }
}
