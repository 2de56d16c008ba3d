package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * Chooses how a {@link Trainer} trains, as in
 * {@code TrainingOptions.DEFAULT.withUpdater(Updater.adam(1e-3)).withFrozen("encoder.*")}. What is not set comes from
 * the graph's own configuration. The three penalties replace the graph's as one, and so do the three limits on
 * gradients.
 */
public final class TrainingOptions {
  public static final TrainingOptions DEFAULT = new TrainingOptions(Map.of(), Map.of(), Map.of());

  private final Map<String, Object> settings;
  private final Map<String, Object> penalties;
  private final Map<String, Object> limits;

  private TrainingOptions(Map<String, Object> settings, Map<String, Object> penalties, Map<String, Object> limits) {
    this.settings = settings;
    this.penalties = penalties;
    this.limits = limits;
  }

  public TrainingOptions withUpdater(Updater updater) {
    return with("updater", nonNull(updater, "updater"));
  }

  public TrainingOptions withL1(double coefficient) {
    return withPenalty("L1Regularization", "l1", coefficient);
  }

  public TrainingOptions withL2(double coefficient) {
    return withPenalty("L2Regularization", "l2", coefficient);
  }

  /** The decay is multiplied by the learning rate, and is applied after the updater, as in AdamW. */
  public TrainingOptions withWeightDecay(double coefficient) {
    return withPenalty("WeightDecay", "coeff", coefficient);
  }

  /** Limits the magnitude of each element of a gradient. */
  public TrainingOptions withClipValue(double limit) {
    return withLimit("value", limit);
  }

  /** Limits the norm of each weight's gradient. */
  public TrainingOptions withClipNorm(double limit) {
    return withLimit("norm", limit);
  }

  /** Limits the norm of all the gradients together. */
  public TrainingOptions withClipGlobalNorm(double limit) {
    return withLimit("globalNorm", limit);
  }

  /** Makes one update from the mean gradient of so many steps. */
  public TrainingOptions withAccumulation(int steps) {
    return with("gradientAccumulation", steps);
  }

  /** By default, the loss is scaled only under the precision float16. */
  public TrainingOptions withLossScaling(boolean scales) {
    return with("lossScaling", scales);
  }

  /** Names the values to lower, in place of the graph's losses. */
  public TrainingOptions withLosses(String... names) {
    return with("lossVariables", listOf(names));
  }

  /** Names the weights or running statistics to leave as they are. In a name, * stands for any text. */
  public TrainingOptions withFrozen(String... namesOrPatterns) {
    return with("frozen", listOf(namesOrPatterns));
  }

  /** Takes entries of {@link Graph#trainables}. */
  public TrainingOptions withFrozen(List<ValueInfo> weights) {
    return withFrozen(nonNull(weights, "weights").stream().map(each -> nonNull(each, "weights").name())
        .toArray(String[]::new));
  }

  /** Names the embeddings that change only in the rows that a step used. */
  public TrainingOptions withSparse(String... names) {
    return with("sparse", listOf(names));
  }

  /** Seeds the shuffle and the random ops. */
  public TrainingOptions withSeed(int seed) {
    return with("seed", seed);
  }

  /** Returns the JSON that {@link Trainer#Trainer(Graph, String)} takes. */
  @Override
  public String toString() {
    Map<String, Object> whole = new TreeMap<>(settings);
    if (!penalties.isEmpty()) {
      whole.put("regularization", List.copyOf(penalties.values()));
    }
    if (!limits.isEmpty()) {
      whole.put("gradientClipping", limits);
    }
    return JsonText.of(whole);
  }

  private static List<String> listOf(String[] names) {
    return Arrays.stream(nonNull(names, "names")).map(name -> nonNull(name, "names")).toList();
  }

  private TrainingOptions with(String key, Object value) {
    return new TrainingOptions(JsonText.with(settings, key, value), penalties, limits);
  }

  private TrainingOptions withPenalty(String kind, String key, double coefficient) {
    return new TrainingOptions(settings,
        JsonText.with(penalties, kind, Map.of("@class", kind, key, coefficient)), limits);
  }

  private TrainingOptions withLimit(String key, double limit) {
    return new TrainingOptions(settings, penalties, JsonText.with(limits, key, limit));
  }
}
