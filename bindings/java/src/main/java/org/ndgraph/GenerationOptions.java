package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * Chooses how tokens are generated, as in {@code GenerationOptions.DEFAULT.withMaxTokens(200).withTopP(0.9)}. The
 * likeliest token is taken, unless a temperature, a topK or a topP asks for sampling.
 *
 * @param maxTokens how many tokens a sequence may be given; by default, 64
 * @param temperature 0 is greedy; null is 1 beside a topK or a topP, and else 0
 * @param topK 0 keeps all the tokens
 * @param topP null keeps all the tokens
 * @param seed null draws one from the process's random stream
 * @param stop a sequence ends once it has given one of these tokens
 * @param session is continued, and then holds the prompts and each token that was given; null makes a new one
 * @param feeds the graph's other inputs, such as an encoder's result
 */
public record GenerationOptions(long maxTokens, Double temperature, long topK, Double topP, Long seed, List<Long> stop,
    Session session, Map<String, NDArray> feeds) {
  public static final GenerationOptions DEFAULT =
      new GenerationOptions(64, null, 0, null, null, List.of(), null, Map.of());

  public GenerationOptions {
    stop = nonNull(stop, "stop").stream().map(token -> nonNull(token, "stop")).toList();
    feeds = Collections.unmodifiableMap(new LinkedHashMap<>(nonNull(feeds, "feeds")));
  }

  public GenerationOptions withMaxTokens(long value) {
    return new GenerationOptions(value, temperature, topK, topP, seed, stop, session, feeds);
  }

  public GenerationOptions withTemperature(double value) {
    return new GenerationOptions(maxTokens, value, topK, topP, seed, stop, session, feeds);
  }

  public GenerationOptions withTopK(long value) {
    return new GenerationOptions(maxTokens, temperature, value, topP, seed, stop, session, feeds);
  }

  public GenerationOptions withTopP(double value) {
    return new GenerationOptions(maxTokens, temperature, topK, value, seed, stop, session, feeds);
  }

  public GenerationOptions withSeed(long value) {
    return new GenerationOptions(maxTokens, temperature, topK, topP, value, stop, session, feeds);
  }

  public GenerationOptions withStop(long... tokens) {
    List<Long> value = Arrays.stream(nonNull(tokens, "stop")).boxed().toList();
    return new GenerationOptions(maxTokens, temperature, topK, topP, seed, value, session, feeds);
  }

  public GenerationOptions withSession(Session value) {
    return new GenerationOptions(maxTokens, temperature, topK, topP, seed, stop, value, feeds);
  }

  public GenerationOptions withFeeds(Map<String, NDArray> value) {
    return new GenerationOptions(maxTokens, temperature, topK, topP, seed, stop, session, value);
  }
}
