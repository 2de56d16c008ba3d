package org.ndgraph.nd4j.backend;

import org.nd4j.common.config.ND4JSystemProperties;
import org.nd4j.common.io.ClassPathResource;
import org.nd4j.common.io.Resource;
import org.nd4j.linalg.cpu.nativecpu.NDArray;
import org.nd4j.linalg.factory.Environment;
import org.nd4j.linalg.factory.Nd4jBackend;
import org.slf4j.LoggerFactory;

/** ND4J finds this class through its service loader, and then runs all its ops on ndgraph. */
public final class NdgraphBackend extends Nd4jBackend {
  /** By default, nd4j-native has the priority 0 and nd4j-cuda 100. */
  private static final int PRIORITY = 50;

  @Override
  public int getPriority() {
    return PRIORITY;
  }

  @Override
  public boolean isAvailable() {
    return true;
  }

  @Override
  public boolean canRun() {
    return true;
  }

  @Override
  public boolean allowsOrder() {
    return false;
  }

  @Override
  public Resource getConfigurationResource() {
    return new ClassPathResource("backend.properties", NdgraphBackend.class);
  }

  @Override
  public Class<NDArray> getNDArrayClass() {
    return NDArray.class;
  }

  @Override
  public Environment getEnvironment() {
    return Settings.INSTANCE;
  }

  @Override
  public String buildInfo() {
    return "ndgraph " + Engine.version();
  }

  @Override
  public void logBackendInit() {
    if (Boolean.parseBoolean(System.getProperty(ND4JSystemProperties.LOG_INITIALIZATION, "true"))) {
      LoggerFactory.getLogger(NdgraphBackend.class).info("Backend build information: {}", buildInfo());
    }
  }
}
