package org.ndgraph.nd4j.backend;

import org.nd4j.linalg.api.blas.Blas;

/** Matrix products share the engine's threads with all other ops. */
final class BlasThreads implements Blas {
  @Override
  public void setMaxThreads(int count) {
    Engine.setThreads(count);
  }

  @Override
  public int getMaxThreads() {
    return Engine.threads();
  }

  @Override
  public int getBlasVendorId() {
    return getBlasVendor().ordinal();
  }

  @Override
  public Vendor getBlasVendor() {
    return Vendor.UNKNOWN;
  }
}
