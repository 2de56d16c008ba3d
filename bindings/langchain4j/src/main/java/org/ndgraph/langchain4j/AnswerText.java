package org.ndgraph.langchain4j;

import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer;
import java.util.ArrayList;
import java.util.List;

/** Turns tokens into text as they come. It holds back half a character, and whatever may become a stop sequence. */
final class AnswerText {
  private final HuggingFaceTokenizer tokenizer;
  private final List<String> stopSequences;
  private final List<Long> tokens = new ArrayList<>();
  private final StringBuilder text = new StringBuilder();
  /** Decoding begins at this token, since a token's leading space can depend on the one before. */
  private int context;
  private int decoded;
  private int given;
  private boolean isStopped;

  AnswerText(HuggingFaceTokenizer tokenizer, List<String> stopSequences) {
    this.tokenizer = tokenizer;
    this.stopSequences = stopSequences.stream().filter(each -> !each.isEmpty()).toList();
  }

  /** Returns the text that this token makes certain, which may be none. */
  String add(long token) {
    tokens.add(token);
    String fresh = undecoded();
    if (fresh.isEmpty() || fresh.endsWith("\uFFFD")) {
      return "";
    }
    context = decoded;
    decoded = tokens.size();
    append(fresh);
    int certain = isStopped ? text.length() : given;
    while (certain < text.length() && !mayBecomeStop(text.substring(certain))) {
      certain++;
    }
    return give(certain);
  }

  /** Returns what was held back, once no more tokens will come. */
  String finish() {
    if (!isStopped) {
      append(undecoded());
    }
    return give(text.length());
  }

  boolean isStopped() {
    return isStopped;
  }

  String whole() {
    return text.toString();
  }

  private String undecoded() {
    String all = decode(tokens.size());
    return all.substring(Math.min(decode(decoded).length(), all.length()));
  }

  private String decode(int end) {
    return tokenizer.decode(tokens.subList(context, end).stream().mapToLong(Long::longValue).toArray(), true);
  }

  private void append(String fresh) {
    text.append(fresh);
    stopSequences.stream().mapToInt(each -> text.indexOf(each, given)).filter(start -> start >= 0).min()
        .ifPresent(start -> {
          text.setLength(start);
          isStopped = true;
        });
  }

  private boolean mayBecomeStop(String tail) {
    return stopSequences.stream().anyMatch(each -> each.startsWith(tail));
  }

  private String give(int end) {
    String part = text.substring(given, end);
    given = end;
    return part;
  }
}
