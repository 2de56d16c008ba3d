package org.ndgraph.springai;

import org.ndgraph.text.EncoderOptions;
import org.springframework.ai.document.MetadataMode;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;
import org.springframework.core.io.Resource;

/**
 * The settings under {@code spring.ai.ndgraph.embedding}.
 *
 * @param model a folder from Hugging Face, or the name of a model in a jar of LangChain4j's
 * @param modelUri an ONNX model as a Spring resource, in place of the model setting
 * @param tokenizerUri its tokenizer.json as a Spring resource
 * @param device "cpu", "cuda" or "cuda:N"
 * @param threads the CPU threads of one run; 0 takes the default
 * @param maxTokens the length at which a text is cut; 0 takes the tokenizer's own limit
 * @param pooling how a text's tokens become one vector; by default, the model's own way
 * @param normalize whether each vector is scaled to length 1
 * @param metadataMode which of a document's metadata is embedded with its text
 */
@ConfigurationProperties(NdgraphEmbeddingProperties.PREFIX)
public record NdgraphEmbeddingProperties(@DefaultValue("all-minilm-l6-v2") String model, Resource modelUri,
    Resource tokenizerUri, @DefaultValue("cpu") String device, int threads, int maxTokens,
    EncoderOptions.Pooling pooling, boolean normalize, @DefaultValue("none") MetadataMode metadataMode) {
  static final String PREFIX = "spring.ai.ndgraph.embedding";
}
