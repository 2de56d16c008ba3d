package org.ndgraph.nd4j.backend;

import org.nd4j.linalg.factory.Environment;

/**
 * Holds what {@code Nd4j.getEnvironment()} gives. The threads and the limits on memory reach the engine. The other
 * settings tune libnd4j's own loops and logs, so they are only remembered.
 */
final class Settings implements Environment {
  static final Settings INSTANCE = new Settings();

  private static final int HOST_GROUP = 0;
  private static final long NO_LIMIT = -1;

  private volatile boolean verbose;
  private volatile boolean debug;
  private volatile boolean profiling;
  private volatile boolean detectsLeaks;
  private volatile boolean allowsHelpers = true;
  private volatile int tadThreshold = 1;
  private volatile int elementwiseThreshold = 1024;

  private Settings() {}

  @Override
  public boolean isCPU() {
    return true;
  }

  @Override
  public int maxThreads() {
    return Engine.threads();
  }

  @Override
  public void setMaxThreads(int count) {
    Engine.setThreads(count);
  }

  @Override
  public int maxMasterThreads() {
    return maxThreads();
  }

  @Override
  public void setMaxMasterThreads(int count) {
    setMaxThreads(count);
  }

  @Override
  public void setMaxPrimaryMemory(long bytes) {
    Engine.setMemoryCap(Math.max(bytes, 0));
  }

  @Override
  public void setMaxSpecialMemory(long bytes) {
    throw Engine.unsupported("Environment.setMaxSpecialMemory");
  }

  @Override
  public void setMaxDeviceMemory(long bytes) {
    throw Engine.unsupported("Environment.setMaxDeviceMemory");
  }

  @Override
  public void setDeviceLimit(int device, long bytes) {
    setMaxPrimaryMemory(bytes);
  }

  @Override
  public long getDeviceLimit(int device) {
    long cap = Engine.memoryUse()[0];
    return cap > 0 ? cap : NO_LIMIT;
  }

  @Override
  public void setGroupLimit(int group, long bytes) {
    if (group != HOST_GROUP) {
      throw Engine.unsupported("Environment.setGroupLimit for a GPU");
    }
    setMaxPrimaryMemory(bytes);
  }

  @Override
  public long getGroupLimit(int group) {
    return group == HOST_GROUP ? getDeviceLimit(0) : NO_LIMIT;
  }

  @Override
  public long getDeviceCouner(int device) {
    return Engine.memoryUse()[1];
  }

  /** These three give the version of cuBLAS, which is 0 for a back end that has none. */
  @Override
  public int blasMajorVersion() {
    return 0;
  }

  @Override
  public int blasMinorVersion() {
    return 0;
  }

  @Override
  public int blasPatchVersion() {
    return 0;
  }

  @Override
  public boolean isVerbose() {
    return verbose;
  }

  @Override
  public void setVerbose(boolean value) {
    verbose = value;
  }

  @Override
  public boolean isDebug() {
    return debug;
  }

  @Override
  public void setDebug(boolean value) {
    debug = value;
  }

  @Override
  public boolean isProfiling() {
    return profiling;
  }

  @Override
  public void setProfiling(boolean value) {
    profiling = value;
  }

  @Override
  public boolean isDetectingLeaks() {
    return detectsLeaks;
  }

  @Override
  public void setLeaksDetector(boolean value) {
    detectsLeaks = value;
  }

  @Override
  public boolean helpersAllowed() {
    return allowsHelpers;
  }

  @Override
  public void allowHelpers(boolean value) {
    allowsHelpers = value;
  }

  @Override
  public int tadThreshold() {
    return tadThreshold;
  }

  @Override
  public void setTadThreshold(int value) {
    tadThreshold = value;
  }

  @Override
  public int elementwiseThreshold() {
    return elementwiseThreshold;
  }

  @Override
  public void setElementwiseThreshold(int value) {
    elementwiseThreshold = value;
  }

  @Override
  public boolean isDebugAndVerbose() {
    return debug && verbose;
  }
}
