package org.ndgraph.springai;

import io.micrometer.observation.ObservationRegistry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.ndgraph.GraphOptions;
import org.ndgraph.text.EncoderOptions;
import org.ndgraph.text.ModelFiles;
import org.springframework.beans.factory.ObjectProvider;
import org.springframework.boot.autoconfigure.AutoConfiguration;
import org.springframework.boot.autoconfigure.condition.ConditionalOnMissingBean;
import org.springframework.boot.autoconfigure.condition.ConditionalOnProperty;
import org.springframework.boot.context.properties.EnableConfigurationProperties;
import org.springframework.context.annotation.Bean;
import org.springframework.core.io.Resource;

/** Offers an embedding model as a bean, unless {@code spring.ai.model.embedding} names another provider. */
@AutoConfiguration
@EnableConfigurationProperties(NdgraphEmbeddingProperties.class)
@ConditionalOnProperty(name = "spring.ai.model.embedding", havingValue = "ndgraph", matchIfMissing = true)
public class NdgraphEmbeddingAutoConfiguration {
  @Bean
  @ConditionalOnMissingBean
  NdgraphEmbeddingModel ndgraphEmbeddingModel(NdgraphEmbeddingProperties settings,
      ObjectProvider<ObservationRegistry> observations) throws IOException {
    GraphOptions graph = GraphOptions.DEFAULT.withDevice(settings.device()).withThreads(settings.threads());
    return new NdgraphEmbeddingModel(filesOf(settings),
        new EncoderOptions(graph, settings.maxTokens(), settings.pooling(), settings.normalize()),
        settings.metadataMode(), observations.getIfUnique(() -> ObservationRegistry.NOOP));
  }

  private static ModelFiles filesOf(NdgraphEmbeddingProperties settings) throws IOException {
    Resource model = settings.modelUri();
    Resource tokenizer = settings.tokenizerUri();
    if (model == null && tokenizer == null) {
      Path folder = Path.of(settings.model());
      return Files.isDirectory(folder) || folder.getParent() != null ? ModelFiles.inFolder(folder)
          : ModelFiles.onClassPath(settings.model());
    }
    if (model == null || tokenizer == null) {
      throw new IllegalArgumentException(NdgraphEmbeddingProperties.PREFIX
          + ": expected both model-uri and tokenizer-uri, got only " + (model == null ? "the second" : "the first"));
    }
    return model.isFile() && tokenizer.isFile() ? ModelFiles.of(model.getFile().toPath(), tokenizer.getFile().toPath())
        : ModelFiles.of(model.getDescription(), model::getInputStream, tokenizer::getInputStream);
  }
}
