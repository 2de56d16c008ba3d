package org.ndgraph.langchain4j;

import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer;
import dev.langchain4j.data.message.AiMessage;
import dev.langchain4j.data.message.ChatMessage;
import dev.langchain4j.exception.UnsupportedFeatureException;
import dev.langchain4j.model.chat.StreamingChatModel;
import dev.langchain4j.model.chat.listener.ChatModelListener;
import dev.langchain4j.model.chat.request.ChatRequest;
import dev.langchain4j.model.chat.request.ChatRequestParameters;
import dev.langchain4j.model.chat.request.ResponseFormatType;
import dev.langchain4j.model.chat.response.ChatResponse;
import dev.langchain4j.model.chat.response.PartialResponse;
import dev.langchain4j.model.chat.response.PartialResponseContext;
import dev.langchain4j.model.chat.response.StreamingChatResponseHandler;
import dev.langchain4j.model.chat.response.StreamingHandle;
import dev.langchain4j.model.output.FinishReason;
import dev.langchain4j.model.output.TokenUsage;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.Executor;
import java.util.function.Function;
import java.util.stream.LongStream;
import org.ndgraph.Generation;
import org.ndgraph.GenerationOptions;
import org.ndgraph.Graph;
import org.ndgraph.GraphOptions;
import org.ndgraph.Session;
import org.ndgraph.text.ModelFiles;

/**
 * Chats with a language model in this process, as in
 * {@code NdgraphStreamingChatModel.builder(ModelFiles.inFolder(folder)).build()}. It takes the likeliest token unless a
 * request has a temperature, a topK or a topP. Any number of threads may share one.
 */
public final class NdgraphStreamingChatModel implements StreamingChatModel, AutoCloseable {
  private static final int DEFAULT_MAX_OUTPUT_TOKENS = 1024;
  /** The template writes the special tokens itself. */
  private static final Map<String, String> VERBATIM =
      Map.of("addSpecialTokens", "false", "truncation", "false", "padding", "false");

  /** Collects the settings of a model. */
  public static final class Builder {
    private final ModelFiles files;
    private GraphOptions graphOptions = GraphOptions.DEFAULT;
    private ChatRequestParameters parameters = ChatRequestParameters.builder().build();
    private List<ChatModelListener> listeners = List.of();
    private Executor executor = answer -> new Thread(answer, "ndgraph-chat").start();
    private Function<List<ChatMessage>, String> promptFormat;
    private Long seed;

    private Builder(ModelFiles files) {
      this.files = Objects.requireNonNull(files, "files");
    }

    /** Chooses the device, the threads and the rounding of the weights. */
    public Builder graphOptions(GraphOptions value) {
      graphOptions = Objects.requireNonNull(value, "graphOptions");
      return this;
    }

    /** These hold where a request does not say. An answer has at most 1024 tokens unless one of the two does. */
    public Builder defaultRequestParameters(ChatRequestParameters value) {
      parameters = Objects.requireNonNull(value, "defaultRequestParameters");
      return this;
    }

    public Builder listeners(List<ChatModelListener> value) {
      listeners = List.copyOf(value);
      return this;
    }

    /** Each answer is computed by one task. By default, each gets a thread of its own. */
    public Builder executor(Executor value) {
      executor = Objects.requireNonNull(value, "executor");
      return this;
    }

    /** Replaces the model's chat template. The function writes the conversation up to the start of the answer. */
    public Builder promptFormat(Function<List<ChatMessage>, String> value) {
      promptFormat = value;
      return this;
    }

    /** Makes sampling repeatable. */
    public Builder seed(long value) {
      seed = value;
      return this;
    }

    public NdgraphStreamingChatModel build() {
      return new NdgraphStreamingChatModel(this);
    }
  }

  private static final class Cancellation implements StreamingHandle {
    private volatile boolean isCancelled;

    @Override
    public void cancel() {
      isCancelled = true;
    }

    @Override
    public boolean isCancelled() {
      return isCancelled;
    }
  }

  private final String name;
  private final ChatRequestParameters parameters;
  private final List<ChatModelListener> listeners;
  private final Executor executor;
  private final Function<List<ChatMessage>, String> promptFormat;
  private final HuggingFaceTokenizer tokenizer;
  private final Long seed;
  private final List<Long> endTokens;
  private final Graph graph;
  private final PromptCache cache;

  private NdgraphStreamingChatModel(Builder from) {
    name = from.files.name();
    parameters = from.parameters;
    listeners = from.listeners;
    executor = from.executor;
    seed = from.seed;
    ChatSettings settings = new ChatSettings(from.files);
    promptFormat =
        from.promptFormat != null ? from.promptFormat : new ChatTemplate(settings.template(), settings.specialTokens());
    tokenizer = from.files.loadTokenizer(VERBATIM);
    endTokens = new ArrayList<>(settings.endTokens());
    long[] named = tokenizer.encode(settings.specialTokens().getOrDefault("eos_token", "")).getIds();
    if (named.length == 1) {
      endTokens.add(named[0]);
    }
    graph = from.files.loadGraph(from.graphOptions);
    cache = new PromptCache(graph);
  }

  public static Builder builder(ModelFiles files) {
    return new Builder(files);
  }

  @Override
  public ChatRequestParameters defaultRequestParameters() {
    return parameters;
  }

  @Override
  public List<ChatModelListener> listeners() {
    return listeners;
  }

  @Override
  public void doChat(ChatRequest request, StreamingChatResponseHandler handler) {
    GenerationOptions options = optionsFor(request.parameters());
    String prompt = promptFormat.apply(request.messages());
    List<String> stopSequences = Objects.requireNonNullElse(request.parameters().stopSequences(), List.of());
    executor.execute(() -> {
      try {
        answer(tokenizer.encode(prompt.replaceAll("\\p{Cs}", "\uFFFD")).getIds(), options, stopSequences, handler);
      } catch (RuntimeException failure) {
        handler.onError(failure);
      }
    });
  }

  private static void refuse(boolean isAsked, String feature) {
    if (isAsked) {
      throw new UnsupportedFeatureException(feature + " is not supported by NdgraphStreamingChatModel");
    }
  }

  private GenerationOptions optionsFor(ChatRequestParameters asked) {
    refuse(asked.toolSpecifications() != null && !asked.toolSpecifications().isEmpty(), "calling tools");
    refuse(asked.responseFormat() != null && asked.responseFormat().type() != ResponseFormatType.TEXT, "JSON output");
    refuse(Objects.requireNonNullElse(asked.frequencyPenalty(), 0.0) != 0, "frequencyPenalty");
    refuse(Objects.requireNonNullElse(asked.presencePenalty(), 0.0) != 0, "presencePenalty");
    return new GenerationOptions(Objects.requireNonNullElse(asked.maxOutputTokens(), DEFAULT_MAX_OUTPUT_TOKENS),
        asked.temperature(), Objects.requireNonNullElse(asked.topK(), 0), asked.topP(), seed, endTokens, null,
        Map.of());
  }

  private void answer(long[] prompt, GenerationOptions options, List<String> stopSequences,
      StreamingChatResponseHandler handler) {
    Cancellation handle = new Cancellation();
    AnswerText text = new AnswerText(tokenizer, stopSequences);
    LongStream.Builder given = LongStream.builder();
    boolean hasEnded = false;
    PromptCache.Entry start = cache.take(prompt);
    Session session = start.session();
    long[] unseen = Arrays.copyOfRange(prompt, start.tokens().length, prompt.length);
    try (Generation<Long> tokens = graph.generate(unseen, options.withSession(session))) {
      while (!hasEnded && !handle.isCancelled() && tokens.hasNext()) {
        long token = tokens.next();
        given.add(token);
        boolean isEnd = options.stop().contains(token);
        send(isEnd ? "" : text.add(token), handle, handler);
        hasEnded = isEnd || text.isStopped();
      }
    } catch (RuntimeException failure) {
      session.close();
      throw failure;
    }
    long[] answer = given.build().toArray();
    long[] seen = LongStream.concat(Arrays.stream(prompt), Arrays.stream(answer)).limit(session.length()).toArray();
    cache.put(new PromptCache.Entry(session, seen));
    send(text.finish(), handle, handler);
    if (!handle.isCancelled()) {
      handler.onCompleteResponse(ChatResponse.builder().aiMessage(AiMessage.from(text.whole())).modelName(name)
          .tokenUsage(new TokenUsage(prompt.length, answer.length))
          .finishReason(hasEnded ? FinishReason.STOP : FinishReason.LENGTH).build());
    }
  }

  private static void send(String part, Cancellation handle, StreamingChatResponseHandler handler) {
    if (!part.isEmpty() && !handle.isCancelled()) {
      handler.onPartialResponse(new PartialResponse(part), new PartialResponseContext(handle));
    }
  }

  /** Frees the model. An answer that is being computed may still need the tokenizer, so that is left to collection. */
  @Override
  public void close() {
    cache.close();
    graph.close();
  }
}
