package org.ndgraph.langchain4j;

import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.MissingNode;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.ndgraph.NdgraphException;
import org.ndgraph.text.ModelFiles;

/** Reads the chat template, the special tokens and the tokens that end an answer from a model's folder. */
final class ChatSettings {
  private final ModelFiles files;
  private final JsonNode tokenizer;

  ChatSettings(ModelFiles files) {
    this.files = files;
    this.tokenizer = read("tokenizer_config.json");
  }

  /** Newer folders have the template in a file of its own, and a few have several by name. */
  String template() {
    JsonNode given = tokenizer.path("chat_template");
    for (JsonNode named : tokenizer.path("chat_template")) {
      given = named.path("name").asText().equals("default") ? named.path("template") : given;
    }
    String inside = given.textValue();
    return files.readBeside("chat_template.jinja").or(() -> Optional.ofNullable(inside))
        .orElseThrow(() -> new NdgraphException(NdgraphException.Status.BAD_FILE, files.name()
            + ": expected chat_template.jinja, or a chat_template in tokenizer_config.json, beside its tokenizer; "
            + "or give the builder a promptFormat"));
  }

  /** Returns the text of each special token, under a name such as "eos_token". */
  Map<String, String> specialTokens() {
    Map<String, String> tokens = new HashMap<>();
    for (String name : List.of("bos_token", "eos_token", "pad_token", "unk_token")) {
      JsonNode token = tokenizer.path(name).isObject() ? tokenizer.path(name).path("content") : tokenizer.path(name);
      if (token.isTextual()) {
        tokens.put(name, token.textValue());
      }
    }
    return tokens;
  }

  /** Hugging Face's exporters write the first file, and onnxruntime-genai's builder the second. */
  List<Long> endTokens() {
    List<Long> ids = new ArrayList<>();
    for (JsonNode settings : List.of(read("generation_config.json"), read("genai_config.json").path("model"))) {
      JsonNode given = settings.path("eos_token_id");
      (given.isNumber() ? List.of(given) : given).forEach(id -> ids.add(id.asLong()));
    }
    return ids;
  }

  private JsonNode read(String file) {
    Optional<String> text = files.readBeside(file);
    try {
      return text.isEmpty() ? MissingNode.getInstance() : new ObjectMapper().readTree(text.get());
    } catch (JsonProcessingException cause) {
      throw new NdgraphException(NdgraphException.Status.BAD_FILE,
          "cannot read " + file + " of " + files.name() + ": " + cause.getOriginalMessage());
    }
  }
}
