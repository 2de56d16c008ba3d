package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.Map;

/** Gives a rate or a penalty for each n, the count of steps so far. The schedules are ND4J's. */
public final class Schedule {
  private final Object json;

  private Schedule(Object json) {
    this.json = json;
  }

  private static Schedule of(String kind, Map<String, Object> settings) {
    return new Schedule(JsonText.with(settings, "@class", kind + "Schedule"));
  }

  /** The value never changes. */
  public static Schedule constant(double value) {
    return new Schedule(value);
  }

  /** The value is initial gamma^n. */
  public static Schedule exponential(double initial, double gamma) {
    return of("Exponential", Map.of("initialValue", initial, "gamma", gamma));
  }

  /** The value is initial / (1 + gamma n)^power. */
  public static Schedule inverse(double initial, double gamma, double power) {
    return of("Inverse", Map.of("initialValue", initial, "gamma", gamma, "power", power));
  }

  /** The value is initial decayRate^floor(n / step). */
  public static Schedule step(double initial, double decayRate, double step) {
    return of("Step", Map.of("initialValue", initial, "decayRate", decayRate, "step", step));
  }

  /** The value is initial / (1 + e^(-gamma (n - stepSize))). */
  public static Schedule sigmoid(double initial, double gamma, int stepSize) {
    return of("Sigmoid", Map.of("initialValue", initial, "gamma", gamma, "stepSize", stepSize));
  }

  /** The value is initial (1 + n / maxIter)^power, which grows as ND4J's does, and 0 from maxIter on. */
  public static Schedule poly(double initial, double power, int maxIter) {
    return of("Poly", Map.of("initialValue", initial, "power", power, "maxIter", maxIter));
  }

  /** The value is that of the largest key that is not above n. */
  public static Schedule piecewise(Map<Integer, Double> values) {
    return of("Map", Map.of("values", Map.copyOf(nonNull(values, "values"))));
  }

  /** The value rises to its max and back, and then decays for the cycle's last tenth. */
  public static Schedule cycle(double initial, double max, int cycleLength) {
    return of("Cycle", Map.of("initialLearningRate", initial, "maxLearningRate", max, "cycleLength", cycleLength));
  }

  /** Returns the same schedule with n counting epochs. */
  public Schedule byEpoch() {
    if (!(json instanceof Map<?, ?> settings)) {
      return this;
    }
    return settings.get("baseSchedule") instanceof Schedule base
        ? new Schedule(JsonText.with(Unchecked.cast(settings), "baseSchedule", base.byEpoch()))
        : new Schedule(JsonText.with(Unchecked.cast(settings), "scheduleType", "EPOCH"));
  }

  /** Returns this schedule, ramped up over the first steps. */
  public Schedule withWarmUp(int steps) {
    return of("Ramp", Map.of("baseSchedule", this, "numIter", steps));
  }

  /** Returns ND4J's JSON. */
  @Override
  public String toString() {
    return JsonText.of(json);
  }
}
