package org.ndgraph.text;

import static java.nio.charset.StandardCharsets.UTF_8;

import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Function;
import java.util.stream.Stream;
import org.ndgraph.Graph;
import org.ndgraph.GraphOptions;
import org.ndgraph.NdgraphException;

/** Says where a model and its tokenizer are: in a folder, in two files or streams, or in a jar of LangChain4j's. */
public final class ModelFiles {
  /** Opens a file each time that it is called. */
  public interface Source {
    InputStream open() throws IOException;
  }

  private static final String TOKENIZER = "tokenizer.json";

  private final String name;
  private final Function<GraphOptions, Graph> graph;
  private final Source tokenizer;
  /** This is the folder of the model's other files, or null if it has none. */
  private final Path folder;

  private ModelFiles(String name, Function<GraphOptions, Graph> graph, Source tokenizer, Path folder) {
    this.name = name;
    this.graph = graph;
    this.tokenizer = Objects.requireNonNull(tokenizer, "tokenizer");
    this.folder = folder;
  }

  /** Takes a folder as Hugging Face's tools write it, with tokenizer.json, and model.onnx or onnx/model.onnx. */
  public static ModelFiles inFolder(Path folder) {
    Path model = Stream.of("model.onnx", "onnx/model.onnx").map(folder::resolve).filter(Files::exists).findFirst()
        .orElseThrow(() -> badFile("expected model.onnx or onnx/model.onnx in " + folder, null));
    return of(model, folder.resolve(TOKENIZER));
  }

  /** Takes an ONNX model and its tokenizer.json, beside which any other settings are looked for. */
  public static ModelFiles of(Path model, Path tokenizer) {
    return new ModelFiles(model.toString(), options -> Graph.load(model, options),
        () -> Files.newInputStream(tokenizer), tokenizer.toAbsolutePath().getParent());
  }

  /** Takes an ONNX model and its tokenizer.json as streams. The name is for messages. */
  public static ModelFiles of(String name, Source model, Source tokenizer) {
    return new ModelFiles(name, options -> {
      try (InputStream stream = model.open()) {
        return Graph.load(stream, options);
      } catch (IOException cause) {
        throw badFile("cannot read the model " + name + ": " + cause, cause);
      }
    }, tokenizer, null);
  }

  /**
   * Takes the resources NAME.onnx and NAME-tokenizer.json, as the jars {@code langchain4j-embeddings-*} hold them. Two
   * such names are "all-minilm-l6-v2" and "all-minilm-l6-v2-q".
   */
  public static ModelFiles onClassPath(String name) {
    ClassLoader loader =
        Objects.requireNonNullElse(Thread.currentThread().getContextClassLoader(), ModelFiles.class.getClassLoader());
    // Some quantised models share the tokenizer of their original.
    String tokenizer = Stream.of(name, name.replaceFirst("-q$", "")).map(each -> each + "-" + TOKENIZER)
        .filter(each -> loader.getResource(each) != null).findFirst()
        .orElseThrow(() -> badFile("expected " + name + "-" + TOKENIZER + " on the class path, as a jar of "
            + "dev.langchain4j:langchain4j-embeddings-* has it", null));
    return new ModelFiles(name, options -> Graph.loadResource(name + ".onnx", options),
        () -> loader.getResourceAsStream(tokenizer), null);
  }

  public String name() {
    return name;
  }

  public Graph loadGraph(GraphOptions options) {
    return graph.apply(options);
  }

  /** Takes the options of {@link HuggingFaceTokenizer#newInstance(InputStream, Map)}. */
  public HuggingFaceTokenizer loadTokenizer(Map<String, String> options) {
    // Unless it is told otherwise, DJL reports its use to a server, and beside a GPU it downloads a library.
    System.getProperties().putIfAbsent("OPT_OUT_TRACKING", "true");
    System.getProperties().putIfAbsent("RUST_FLAVOR", "cpu");
    try (InputStream stream = tokenizer.open()) {
      return HuggingFaceTokenizer.newInstance(new ByteArrayInputStream(text(stream).getBytes(UTF_8)), options);
    } catch (IOException | RuntimeException cause) {
      throw badFile("cannot read the tokenizer of " + name + ": " + cause, cause);
    }
  }

  /** Returns a file beside the tokenizer, such as "tokenizer_config.json", if there is one. */
  public Optional<String> readBeside(String file) {
    if (folder == null || !Files.exists(folder.resolve(file))) {
      return Optional.empty();
    }
    try (InputStream stream = Files.newInputStream(folder.resolve(file))) {
      return Optional.of(text(stream));
    } catch (IOException cause) {
      throw badFile("cannot read " + folder.resolve(file) + ": " + cause, cause);
    }
  }

  /** Editors on Windows may begin a file with a byte order mark. */
  private static String text(InputStream stream) throws IOException {
    return new String(stream.readAllBytes(), UTF_8).replaceFirst("^\uFEFF", "");
  }

  static NdgraphException badFile(String message, Throwable cause) {
    NdgraphException failure = new NdgraphException(NdgraphException.Status.BAD_FILE, message);
    failure.initCause(cause);
    return failure;
  }
}
