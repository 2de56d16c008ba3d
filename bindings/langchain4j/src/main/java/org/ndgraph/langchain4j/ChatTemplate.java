package org.ndgraph.langchain4j;

import com.hubspot.jinjava.Jinjava;
import com.hubspot.jinjava.JinjavaConfig;
import com.hubspot.jinjava.LegacyOverrides;
import com.hubspot.jinjava.interpret.RenderResult;
import com.hubspot.jinjava.interpret.TemplateError;
import com.hubspot.jinjava.loader.ResourceNotFoundException;
import dev.langchain4j.data.message.AiMessage;
import dev.langchain4j.data.message.ChatMessage;
import dev.langchain4j.data.message.SystemMessage;
import dev.langchain4j.data.message.TextContent;
import dev.langchain4j.data.message.UserMessage;
import dev.langchain4j.exception.UnsupportedFeatureException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Collectors;
import org.ndgraph.NdgraphException;

/** Writes a conversation as a prompt, by the Jinja template that comes with a model. */
final class ChatTemplate implements Function<List<ChatMessage>, String> {
  private final Jinjava jinja;
  private final String template;
  private final Map<String, String> specialTokens;

  ChatTemplate(String template, Map<String, String> specialTokens) {
    // A message's text is never read as a template itself.
    LegacyOverrides asInPython = LegacyOverrides.newBuilder().withUseNaturalOperatorPrecedence(true)
        .withParseWhitespaceControlStrictly(true).withIterateOverMapKeys(true).build();
    this.jinja = new Jinjava(
        JinjavaConfig.newBuilder().withNestedInterpretationEnabled(false).withLegacyOverrides(asInPython).build());
    jinja.setResourceLocator((name, encoding, interpreter) -> {
      throw new ResourceNotFoundException("a chat template cannot include " + name);
    });
    this.template = trimmed(template);
    this.specialTokens = specialTokens;
  }

  /**
   * Transformers drops a template's last newline, the indentation of each block and the newline after it. Jinjava's own
   * options for that also drop spaces in the middle of a line.
   */
  private static String trimmed(String template) {
    return template.replace("\r\n", "\n").replaceFirst("\n\\z", "").replaceAll("(?m)^[ \t]+(?=\\{[%#][^+])", "")
        .replaceAll("(?<=[^+][%#]\\})\n", "");
  }

  @Override
  public String apply(List<ChatMessage> messages) {
    Map<String, Object> values = new HashMap<>(specialTokens);
    values.put("messages", messages.stream().map(ChatTemplate::turn).toList());
    values.put("add_generation_prompt", true);
    RenderResult result = jinja.renderForResult(template, values);
    for (TemplateError error : result.getErrors()) {
      if (error.getSeverity() == TemplateError.ErrorType.FATAL) {
        throw new NdgraphException(NdgraphException.Status.UNSUPPORTED, "the model's chat template failed on its line "
            + error.getLineno() + ": " + error.getMessage() + "; the builder's promptFormat can replace it");
      }
    }
    return result.getOutput();
  }

  private static Map<String, String> turn(ChatMessage message) {
    if (message instanceof SystemMessage system) {
      return Map.of("role", "system", "content", system.text());
    }
    if (message instanceof AiMessage answer && !answer.hasToolExecutionRequests()) {
      return Map.of("role", "assistant", "content", answer.text() == null ? "" : answer.text());
    }
    if (message instanceof UserMessage user && user.contents().stream().allMatch(TextContent.class::isInstance)) {
      return Map.of("role", "user", "content",
          user.contents().stream().map(part -> ((TextContent) part).text()).collect(Collectors.joining("\n")));
    }
    throw new UnsupportedFeatureException("expected a message of text, got one of the type " + message.type()
        + " with other contents or tool calls");
  }
}
