package org.ndgraph.langchain4j;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.ndgraph.Builder;
import org.ndgraph.DType;
import org.ndgraph.GraphOptions;
import org.ndgraph.NDArray;
import org.ndgraph.Ops;
import org.ndgraph.Symbol;
import org.ndgraph.text.ModelFiles;

/** Writes models whose results can be worked out by hand. Their tokens are these words, counted from 0. */
final class TinyModels {
  static final GraphOptions OPTIONS =
      GraphOptions.DEFAULT.withDevice(Objects.requireNonNullElse(System.getenv("NDGRAPH_TEST_DEVICE"), "cpu"));
  static final List<String> WORDS =
      List.of("<end>", "one", "two", "three", "four", "five", "six", "user", "assistant", "system", "<unknown>");

  private TinyModels() {}

  private static ModelFiles save(Path folder, Builder builder, Symbol... outputs) throws IOException {
    builder.build(Arrays.asList(outputs), List.of(), GraphOptions.DEFAULT).save(folder.resolve("model.onnx"));
    String vocabulary = IntStream.range(0, WORDS.size()).mapToObj(id -> "\"%s\": %d".formatted(WORDS.get(id), id))
        .collect(Collectors.joining(", "));
    Files.writeString(folder.resolve("tokenizer.json"), """
        \uFEFF{"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "WhitespaceSplit"},
         "model": {"type": "WordLevel", "unk_token": "<unknown>", "vocab": {%s}}}""".formatted(vocabulary));
    return ModelFiles.inFolder(folder);
  }

  /** The likeliest token is the sum of all those before it, modulo 7. */
  static ModelFiles decoder(Path folder) throws IOException {
    Builder builder = new Builder();
    Symbol ids = builder.placeholder("input_ids", DType.INT64, -1, -1);
    Symbol sums = builder.placeholder("past", DType.INT64, -1, 1).add(Ops.runningSum(ids));
    Symbol logits = Ops.onehot(Ops.floormod(sums, builder.constant(NDArray.scalar(7L))), WORDS.size());
    Symbol last = Ops.take(sums, builder.constant(NDArray.of(new long[] {-1})), options -> options.axis(1));
    Files.writeString(folder.resolve("tokenizer_config.json"), """
        {"eos_token": {"content": "<end>"}, "chat_template":
         "{% for m in messages %}\\n{{ m['role'] + ' ' + m.content }} {% endfor %}\
        {% if add_generation_prompt %}one{% endif %}"}
        """);
    return save(folder, builder, logits.named("logits"), last.named("present"));
  }

  /** Each token's vector is its id and 1. */
  static ModelFiles encoder(Path folder) throws IOException {
    Builder builder = new Builder();
    Symbol ids = builder.placeholder("input_ids", DType.INT64, -1, -1).cast(DType.FLOAT32);
    Symbol mask = builder.placeholder("attention_mask", DType.INT64, -1, -1).cast(DType.FLOAT32);
    return save(folder, builder, Ops.stack(List.of(ids, mask), options -> options.axis(-1)).named("last_hidden_state"));
  }

  /** The logit is the sum of the second text's ids, less that of the query's. */
  static ModelFiles crossEncoder(Path folder) throws IOException {
    Builder builder = new Builder();
    Symbol ids = builder.placeholder("input_ids", DType.INT64, -1, -1);
    Symbol signs = builder.placeholder("token_type_ids", DType.INT64, -1, -1).mul(2).sub(1);
    Symbol terms = ids.mul(signs).mul(builder.placeholder("attention_mask", DType.INT64, -1, -1)).cast(DType.FLOAT32);
    return save(folder, builder, Ops.reduceSum(terms, options -> options.axes(1).keepDims(true)).named("logits"));
  }
}
