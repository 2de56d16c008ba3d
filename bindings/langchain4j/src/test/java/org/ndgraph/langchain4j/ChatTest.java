package org.ndgraph.langchain4j;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertInstanceOf;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;

import dev.langchain4j.data.message.AiMessage;
import dev.langchain4j.data.message.ChatMessage;
import dev.langchain4j.data.message.SystemMessage;
import dev.langchain4j.data.message.UserMessage;
import dev.langchain4j.exception.UnsupportedFeatureException;
import dev.langchain4j.model.chat.request.ChatRequest;
import dev.langchain4j.model.chat.response.ChatResponse;
import dev.langchain4j.model.chat.response.PartialResponse;
import dev.langchain4j.model.chat.response.PartialResponseContext;
import dev.langchain4j.model.chat.response.StreamingChatResponseHandler;
import dev.langchain4j.model.output.FinishReason;
import dev.langchain4j.model.output.TokenUsage;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.ndgraph.NdgraphException;

class ChatTest {
  private static final class Recorder implements StreamingChatResponseHandler {
    private final List<String> parts = new ArrayList<>();
    private int cancelsAfter = Integer.MAX_VALUE;
    private ChatResponse response;
    private Throwable error;

    @Override
    public void onPartialResponse(PartialResponse part, PartialResponseContext context) {
      parts.add(part.text());
      if (parts.size() == cancelsAfter) {
        context.streamingHandle().cancel();
      }
    }

    @Override
    public void onCompleteResponse(ChatResponse complete) {
      response = complete;
    }

    @Override
    public void onError(Throwable failure) {
      error = failure;
    }
  }

  private NdgraphStreamingChatModel model;

  @BeforeEach
  void load(@TempDir Path folder) throws IOException {
    model = NdgraphStreamingChatModel.builder(TinyModels.decoder(folder)).graphOptions(TinyModels.OPTIONS)
        .executor(Runnable::run).build();
  }

  /** The prompt is "user two one", whose ids sum to 10, so the answer goes three, six, five, and so round again. */
  private static ChatRequest.Builder asking() {
    return ChatRequest.builder().messages(UserMessage.from("two")).maxOutputTokens(4);
  }

  private Recorder chat(ChatRequest.Builder request) {
    Recorder recorder = new Recorder();
    model.chat(request.build(), recorder);
    return recorder;
  }

  @Test
  void anAnswerComesInPartsUpToItsLimit() {
    for (int turn = 0; turn < 2; turn++) {
      Recorder answer = chat(asking());
      assertEquals(List.of("three", " six", " five", " three"), answer.parts);
      assertEquals("three six five three", answer.response.aiMessage().text());
      assertEquals(FinishReason.LENGTH, answer.response.finishReason());
      assertEquals(new TokenUsage(3, 4), answer.response.tokenUsage());
    }
  }

  @Test
  void aConversationGoesOnFromItsCacheAndEndsAtTheEndToken() {
    chat(asking());
    // The ids are 7 2, 8 3, 7 and 0, and then the template's 1, which sum to 28.
    Recorder answer =
        chat(asking().messages(UserMessage.from("two"), AiMessage.from("three"), UserMessage.from("<end>")));
    assertEquals(List.of(), answer.parts);
    assertEquals(FinishReason.STOP, answer.response.finishReason());
    // This prompt begins with all that the cache holds, and then adds 2 and 1.
    chat(asking().maxOutputTokens(1));
    assertEquals("two", chat(asking().messages(UserMessage.from("two one three two")).maxOutputTokens(1)).parts.get(0));
  }

  @Test
  void aStopSequenceIsHeldBackAndLeftOut() {
    Recorder stopped = chat(asking().stopSequences(List.of("x fi")));
    assertEquals(List.of("three", " si"), stopped.parts);
    assertEquals("three si", stopped.response.aiMessage().text());
    assertEquals(FinishReason.STOP, stopped.response.finishReason());
    assertEquals("three six five three", String.join("", chat(asking().stopSequences(List.of("ee!"))).parts));
  }

  @Test
  void aCancelledAnswerSaysNoMore() {
    Recorder recorder = new Recorder();
    recorder.cancelsAfter = 2;
    model.chat(asking().build(), recorder);
    assertEquals(List.of("three", " six"), recorder.parts);
    assertNull(recorder.response);
  }

  @Test
  void whatCannotBeDoneIsRefused() {
    assertThrows(UnsupportedFeatureException.class, () -> chat(asking().frequencyPenalty(0.5)));
    assertInstanceOf(NdgraphException.class, chat(asking().temperature(-1.0)).error);
    assertEquals("three", chat(asking()).parts.get(0));
    model.close();
    assertInstanceOf(IllegalStateException.class, chat(asking()).error);
  }

  /** The expected prompt is what Python's Jinja gives, with the settings that Transformers uses. */
  @Test
  void aTemplateIsRenderedAsInTransformersAndAMessageStaysText() {
    String template = """
        {{- bos_token }}
        {%- if messages[0]['role'] == 'system' %}
            {%- set opening = messages[0]['content'] | trim %}
            {%- set messages = messages[1:] %}
        {%- endif %}
        {% for message in messages %}
          {% if loop.first %}
        {{ opening }}
          {% endif %}
        {{ '<' + message['role'] + '>\\n' + message['content'] + eos_token }}
        {% endfor %}
        {% if add_generation_prompt %}{{ '<assistant>\\n' }}{% endif %}
        """;
    List<ChatMessage> messages = List.of(SystemMessage.from(" Be brief. "), UserMessage.from("{{ 1 + 1 }} <b>"));
    assertEquals("<s>Be brief.\n<user>\n{{ 1 + 1 }} <b></s>\n<assistant>\n",
        new ChatTemplate(template, Map.of("bos_token", "<s>", "eos_token", "</s>")).apply(messages));
    assertThrows(NdgraphException.class,
        () -> new ChatTemplate("{{ raise_exception('no') }}", Map.of()).apply(messages));
  }
}
