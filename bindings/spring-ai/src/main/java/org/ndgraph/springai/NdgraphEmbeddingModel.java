package org.ndgraph.springai;

import io.micrometer.observation.ObservationRegistry;
import java.util.Objects;
import java.util.stream.IntStream;
import org.ndgraph.text.Embedder;
import org.ndgraph.text.EncoderOptions;
import org.ndgraph.text.ModelFiles;
import org.springframework.ai.chat.metadata.DefaultUsage;
import org.springframework.ai.document.Document;
import org.springframework.ai.document.MetadataMode;
import org.springframework.ai.embedding.AbstractEmbeddingModel;
import org.springframework.ai.embedding.Embedding;
import org.springframework.ai.embedding.EmbeddingRequest;
import org.springframework.ai.embedding.EmbeddingResponse;
import org.springframework.ai.embedding.EmbeddingResponseMetadata;
import org.springframework.ai.embedding.observation.DefaultEmbeddingModelObservationConvention;
import org.springframework.ai.embedding.observation.EmbeddingModelObservationContext;
import org.springframework.ai.embedding.observation.EmbeddingModelObservationConvention;
import org.springframework.ai.embedding.observation.EmbeddingModelObservationDocumentation;

/**
 * Embeds texts in this process, and by default gives the vectors of Spring AI's {@code TransformersEmbeddingModel},
 * which are not normalised. Any number of threads may share one.
 */
public final class NdgraphEmbeddingModel extends AbstractEmbeddingModel implements AutoCloseable {
  private static final EmbeddingModelObservationConvention CONVENTION =
      new DefaultEmbeddingModelObservationConvention();

  private final Embedder embedder;
  private final String name;
  private final MetadataMode metadataMode;
  private final ObservationRegistry observations;

  public NdgraphEmbeddingModel(ModelFiles files) {
    this(files, EncoderOptions.DEFAULT.withNormalize(false), MetadataMode.NONE, ObservationRegistry.NOOP);
  }

  /** The metadata mode says which of a document's metadata is embedded with its text. */
  public NdgraphEmbeddingModel(ModelFiles files, EncoderOptions options, MetadataMode metadataMode,
      ObservationRegistry observations) {
    this.metadataMode = Objects.requireNonNull(metadataMode, "metadataMode");
    this.observations = Objects.requireNonNull(observations, "observations");
    this.name = files.name();
    this.embedder = new Embedder(files, options);
  }

  @Override
  public EmbeddingResponse call(EmbeddingRequest request) {
    EmbeddingModelObservationContext context =
        EmbeddingModelObservationContext.builder().embeddingRequest(request).provider("ndgraph").build();
    return EmbeddingModelObservationDocumentation.EMBEDDING_MODEL_OPERATION
        .observation(null, CONVENTION, () -> context, observations).observe(() -> {
          Embedder.Embeddings found = embedder.embedAll(request.getInstructions());
          EmbeddingResponse response = new EmbeddingResponse(
              IntStream.range(0, found.vectors().size())
                  .mapToObj(i -> new Embedding(found.vectors().get(i), i)).toList(),
              new EmbeddingResponseMetadata(name, new DefaultUsage(found.tokens(), 0)));
          context.setResponse(response);
          return response;
        });
  }

  @Override
  public String getEmbeddingContent(Document document) {
    return document.getFormattedContent(metadataMode);
  }

  @Override
  public float[] embed(Document document) {
    return embed(getEmbeddingContent(document));
  }

  @Override
  public void close() {
    embedder.close();
  }
}
