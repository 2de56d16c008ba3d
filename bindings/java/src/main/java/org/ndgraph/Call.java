package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** Runs any op by its name, with every option of a call: {@code new Call("softmax").set("axis", 0).run(x)}. */
public final class Call {
  private final String op;
  private final Settings settings = new Settings();
  private final List<NDArray> outputs = new ArrayList<>();
  private String device;
  private boolean isPositional;
  private long[] iargs = {};
  private double[] targs = {};
  private boolean[] bargs = {};
  private int[] dargs = {};

  public Call(String op) {
    this.op = op;
  }

  /** The value is a boolean, a number, an array or a collection of numbers, a string or a dtype. */
  public Call set(String attribute, Object value) {
    settings.with(attribute, value);
    return this;
  }

  /** With any of ND4J's four lists, the inputs are in ND4J's order too. */
  public Call iargs(long... values) {
    iargs = nonNull(values, "iargs");
    return positional();
  }

  public Call targs(double... values) {
    targs = nonNull(values, "targs");
    return positional();
  }

  public Call bargs(boolean... values) {
    bargs = nonNull(values, "bargs");
    return positional();
  }

  public Call dargs(DType... values) {
    dargs = Arrays.stream(nonNull(values, "dargs")).mapToInt(each -> nonNull(each, "dargs").number()).toArray();
    return positional();
  }

  /** The results go into these arrays, which may overlap the inputs. */
  public Call into(NDArray... arrays) {
    Arrays.stream(nonNull(arrays, "outputs")).forEach(each -> outputs.add(nonNull(each, "outputs")));
    return this;
  }

  /** By default the op runs on the device of its first CUDA operand, or else on the CPU. */
  public Call on(String chosen) {
    device = chosen;
    return this;
  }

  public List<NDArray> run(NDArray... inputs) {
    try (Lease lease = new Lease()) {
      long call = Calls.create(lease, op, settings);
      Arrays.stream(nonNull(inputs, "inputs")).forEach(input -> Native.callAddInput(call, lease.of(input)));
      outputs.forEach(output -> Native.callAddOutput(call, lease.of(output)));
      if (isPositional) {
        Native.callSetNd4j(call, iargs, iargs.length, targs, targs.length, bargs, bargs.length, dargs, dargs.length);
      }
      return lease.takeArrays(Native.callRun(call, Native.utf8(device)));
    }
  }

  private Call positional() {
    isPositional = true;
    return this;
  }
}
