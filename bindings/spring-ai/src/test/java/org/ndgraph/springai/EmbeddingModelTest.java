package org.ndgraph.springai;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.ndgraph.text.ModelFiles;
import org.springframework.ai.document.Document;
import org.springframework.ai.embedding.EmbeddingModel;
import org.springframework.ai.transformers.TransformersEmbeddingModel;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.context.ConfigurableApplicationContext;

class EmbeddingModelTest {
  private static final String PREFIX = "--spring.ai.ndgraph.embedding.";
  private static final List<String> TEXTS = List.of("The cat sleeps on the sofa.", "hi", "",
      "Zoë's naïve café — 模型 🙂, isn't it?", "A long text is cut where the tokenizer says. ".repeat(100));

  @EnableAutoConfiguration
  static class Application {}

  private static TransformersEmbeddingModel peer(String name) throws Exception {
    TransformersEmbeddingModel model = new TransformersEmbeddingModel();
    model.setDisableCaching(true);
    model.setModelResource("classpath:" + name + ".onnx");
    model.setTokenizerResource("classpath:" + name + "-tokenizer.json");
    model.afterPropertiesSet();
    return model;
  }

  private static double dot(float[] a, float[] b) {
    return IntStream.range(0, a.length).mapToDouble(i -> a[i] * b[i]).sum();
  }

  @Test
  void springBootOffersAModelThatGivesTheVectorsOfOnnxRuntime() throws Exception {
    try (ConfigurableApplicationContext context = SpringApplication.run(Application.class);
        TransformersEmbeddingModel peer = peer("all-minilm-l6-v2")) {
      EmbeddingModel ours = context.getBean(EmbeddingModel.class);
      List<float[]> actual = ours.embed(TEXTS);
      List<float[]> expected = peer.embed(TEXTS);
      for (int i = 0; i < TEXTS.size(); i++) {
        assertArrayEquals(expected.get(i), actual.get(i), 2e-5f);
      }
      Document document = new Document("A cat.", Map.of("shelf", "animals"));
      assertArrayEquals(peer.embed(document), ours.embed(document), 2e-5f);
      assertEquals(384, ours.dimensions());
      assertEquals(1, ours.embedForResponse(List.of("hi")).getMetadata().getUsage().getPromptTokens());
    }
  }

  /** A difference in the last bit can move an activation to the next of its 256 levels. */
  @Test
  void theQuantizedModelGivesThemToItsOwnRounding() throws Exception {
    try (NdgraphEmbeddingModel ours = new NdgraphEmbeddingModel(ModelFiles.onClassPath("all-minilm-l6-v2-q"));
        TransformersEmbeddingModel peer = peer("all-minilm-l6-v2-q")) {
      List<float[]> actual = ours.embed(TEXTS);
      for (int i = 0; i < TEXTS.size(); i++) {
        float[] expected = peer.embed(TEXTS.get(i));
        double squares = dot(expected, expected);
        assertTrue(dot(expected, actual.get(i)) / Math.sqrt(squares * dot(actual.get(i), actual.get(i))) > 0.99);
        assertEquals(1, dot(actual.get(i), actual.get(i)) / squares, 0.05);
      }
    }
  }

  @Test
  void propertiesChooseTheModelOrTurnItOff() {
    String model = PREFIX + "model-uri=classpath:all-minilm-l6-v2-q.onnx";
    try (ConfigurableApplicationContext context = SpringApplication.run(Application.class, model,
        PREFIX + "tokenizer-uri=classpath:all-minilm-l6-v2-q-tokenizer.json", PREFIX + "normalize=true",
        PREFIX + "max-tokens=3", PREFIX + "pooling=cls")) {
      EmbeddingModel ours = context.getBean(EmbeddingModel.class);
      assertEquals(1, dot(ours.embed("red apple"), ours.embed("red brick")), 1e-5);
    }
    try (ConfigurableApplicationContext context =
        SpringApplication.run(Application.class, "--spring.ai.model.embedding=none")) {
      assertEquals(Map.of(), context.getBeansOfType(EmbeddingModel.class));
    }
    Throwable failure = assertThrows(RuntimeException.class, () -> SpringApplication.run(Application.class, model));
    assertTrue(Stream.iterate(failure, each -> each != null, Throwable::getCause)
        .anyMatch(each -> each.getMessage().contains("expected both model-uri and tokenizer-uri")));
  }
}
