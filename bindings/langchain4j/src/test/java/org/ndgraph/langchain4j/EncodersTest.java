package org.ndgraph.langchain4j;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import dev.langchain4j.data.embedding.Embedding;
import dev.langchain4j.data.segment.TextSegment;
import dev.langchain4j.model.embedding.EmbeddingModel;
import dev.langchain4j.model.embedding.onnx.allminilml6v2.AllMiniLmL6V2EmbeddingModel;
import dev.langchain4j.model.embedding.onnx.allminilml6v2q.AllMiniLmL6V2QuantizedEmbeddingModel;
import dev.langchain4j.model.output.Response;
import dev.langchain4j.store.embedding.CosineSimilarity;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.function.Executable;
import org.junit.jupiter.api.io.TempDir;
import org.ndgraph.NdgraphException;
import org.ndgraph.text.Embedder;
import org.ndgraph.text.EncoderOptions;
import org.ndgraph.text.ModelFiles;

class EncodersTest {
  private static final EncoderOptions OPTIONS = EncoderOptions.DEFAULT.withGraph(TinyModels.OPTIONS);
  private static final List<TextSegment> TEXTS = segments("The cat sleeps on the sofa.", "hi",
      "Zoë's naïve café — 模型 🙂, isn't it?", "Interest rates rose again in March, and bond prices fell.",
      "A long text is cut where the tokenizer says. ".repeat(100));

  @TempDir
  private Path folder;

  private static List<TextSegment> segments(String... texts) {
    return Stream.of(texts).map(TextSegment::from).toList();
  }

  private static void assertFailure(String text, Executable action) {
    String message = assertThrows(NdgraphException.class, action).getMessage();
    assertTrue(message.contains(text), message);
  }

  private static void compare(String name, EmbeddingModel peer, double leastSimilarity) {
    try (NdgraphEmbeddingModel ours = new NdgraphEmbeddingModel(ModelFiles.onClassPath(name), OPTIONS)) {
      Response<List<Embedding>> actual = ours.embedAll(TEXTS);
      Response<List<Embedding>> expected = peer.embedAll(TEXTS);
      assertEquals(expected.tokenUsage(), actual.tokenUsage());
      assertEquals(peer.dimension(), ours.dimension());
      List<Embedding> alone = TEXTS.parallelStream().map(text -> ours.embed(text).content()).toList();
      for (int i = 0; i < TEXTS.size(); i++) {
        float[] vector = actual.content().get(i).vector();
        double similarity = CosineSimilarity.between(expected.content().get(i), actual.content().get(i));
        assertTrue(similarity > leastSimilarity, TEXTS.get(i).text() + " has the similarity " + similarity);
        assertArrayEquals(alone.get(i).vector(), vector, 1e-5f);
        actual.content().get(i).normalize();
        assertArrayEquals(alone.get(i).vector(), vector, 1e-5f);
      }
    }
  }

  @Test
  void theFloatModelGivesTheVectorsOfOnnxRuntime() {
    compare("all-minilm-l6-v2", new AllMiniLmL6V2EmbeddingModel(), 1 - 1e-6);
  }

  /** A difference in the last bit can move an activation to the next of its 256 levels. */
  @Test
  void theQuantizedModelGivesThemToItsOwnRounding() {
    compare("all-minilm-l6-v2-q", new AllMiniLmL6V2QuantizedEmbeddingModel(), 0.99);
  }

  @Test
  void paddingIsLeftOutOfEachPooling() throws IOException {
    ModelFiles files = TinyModels.encoder(folder);
    EncoderOptions plain = OPTIONS.withNormalize(false);
    List<String> texts = List.of("one two six", "four", "", "five \ud83d");
    assertArrayEquals(new float[][] {{3, 1}, {4, 1}, {0, 0}, {7.5f, 1}},
        new Embedder(files, plain).embedAll(texts).vectors().toArray());
    assertArrayEquals(new float[] {1.5f, 1}, new Embedder(files, plain.withMaxTokens(2)).embed(texts.get(0)));
    assertArrayEquals(new float[] {6, 1},
        new Embedder(files, plain.withPooling(EncoderOptions.Pooling.LAST)).embed(texts.get(0)));
    Path settings = Files.createDirectory(folder.resolve("1_Pooling")).resolve("config.json");
    Files.writeString(settings, "{\"pooling_mode_cls_token\": true, \"pooling_mode_mean_tokens\": false}");
    assertArrayEquals(new float[] {1, 1}, new Embedder(files, plain).embed(texts.get(0)));
    Files.writeString(settings, "{\"pooling_mode_max_tokens\": true}");
    assertFailure("expected pooling by the mean", () -> new Embedder(files));
  }

  @Test
  void aCrossEncoderScoresEachPair() throws IOException {
    ModelFiles files = TinyModels.crossEncoder(folder);
    List<TextSegment> texts = segments("six six one", "three", "one");
    assertEquals(List.of(10.0, 0.0, -2.0),
        new NdgraphScoringModel(files, OPTIONS, false).scoreAll(texts, "one two").content());
    assertEquals(0.5, new NdgraphScoringModel(files, OPTIONS, true).score("three", "one two").content());
  }

  @Test
  void theWrongFilesAreNamed() throws IOException {
    assertFailure("expected model.onnx or onnx/model.onnx", () -> ModelFiles.inFolder(folder));
    assertFailure("expected none-tokenizer.json on the class path", () -> ModelFiles.onClassPath("none"));
    assertFailure("expected an encoder", () -> new NdgraphEmbeddingModel(TinyModels.decoder(folder)));
    ModelFiles files = TinyModels.encoder(folder);
    assertFailure("expected a cross-encoder", () -> new NdgraphScoringModel(files).score("one", "two"));
    Files.writeString(folder.resolve("tokenizer.json"), "{");
    assertFailure("cannot read the tokenizer", () -> new NdgraphEmbeddingModel(files));
  }
}
