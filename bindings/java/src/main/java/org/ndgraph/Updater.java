package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.Map;

/**
 * An optimizer, as in {@code Updater.adam(1e-3).withBetas(0.9, 0.98)}. The kinds and their defaults are ND4J's. A
 * trainer refuses a setting that the kind does not have.
 */
public final class Updater {
  private final Map<String, Object> settings;

  private Updater(Map<String, Object> settings) {
    this.settings = settings;
  }

  private static Updater of(String kind, double learningRate) {
    return new Updater(Map.of("@class", kind, "learningRate", learningRate));
  }

  public static Updater sgd(double learningRate) {
    return of("Sgd", learningRate);
  }

  public static Updater nesterovs(double learningRate, double momentum) {
    return of("Nesterovs", learningRate).with("momentum", momentum);
  }

  public static Updater adaGrad(double learningRate) {
    return of("AdaGrad", learningRate);
  }

  public static Updater adaDelta(double rho) {
    return new Updater(Map.of("@class", "AdaDelta", "rho", rho));
  }

  public static Updater rmsProp(double learningRate, double decay) {
    return of("RmsProp", learningRate).with("rmsDecay", decay);
  }

  public static Updater adam(double learningRate) {
    return of("Adam", learningRate);
  }

  public static Updater adaMax(double learningRate) {
    return of("AdaMax", learningRate);
  }

  public static Updater nadam(double learningRate) {
    return of("Nadam", learningRate);
  }

  public static Updater amsGrad(double learningRate) {
    return of("AMSGrad", learningRate);
  }

  public static Updater adaBelief(double learningRate) {
    return of("AdaBelief", learningRate);
  }

  /** Replaces the fixed learning rate. */
  public Updater withLearningRate(Schedule schedule) {
    return with("learningRate", nonNull(schedule, "schedule"));
  }

  /** Sets the decay of the two moments, for Adam and its kin. */
  public Updater withBetas(double beta1, double beta2) {
    return with("beta1", beta1).with("beta2", beta2);
  }

  public Updater withEpsilon(double epsilon) {
    return with("epsilon", epsilon);
  }

  private Updater with(String key, Object value) {
    return new Updater(JsonText.with(settings, key, value));
  }

  /** Returns ND4J's JSON. */
  @Override
  public String toString() {
    return JsonText.of(settings);
  }
}
