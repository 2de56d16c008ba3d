package org.ndgraph;

import java.util.List;

/** A value of a graph that is being built. */
public final class Symbol implements Value<Symbol> {
  private final Builder builder;
  private final int number;

  Symbol(Builder builder, int number) {
    this.builder = builder;
    this.number = number;
  }

  public Builder builder() {
    return builder;
  }

  int number() {
    return number;
  }

  public String name() {
    return builder.describe(this).name();
  }

  /** Gives the symbol the name that runs and files will know it by. */
  public Symbol named(String name) {
    builder.rename(this, name);
    return this;
  }

  @Override
  public DType dtype() {
    return builder.dtypeOf(this);
  }

  @Override
  public long[] shape() {
    List<Object> sizes = builder.describe(this).shape();
    return sizes == null ? null : sizes.stream().mapToLong(size -> size instanceof Long known ? known : -1).toArray();
  }

  @Override
  public String toString() {
    return Resource.textOrReason("Symbol", () -> builder.describe(this).toString());
  }
}
