package org.ndgraph;

import static org.ndgraph.NdgraphException.nonNull;

import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.LongConsumer;
import java.util.function.ToLongFunction;

/** Keeps the handles that one call of the engine needs open until the call ends. */
final class Lease implements AutoCloseable {
  private final List<Runnable> endings = new ArrayList<>();

  /** Null gives the null handle. */
  long of(Resource resource) {
    if (resource == null) {
      return 0;
    }
    Handle handle = resource.enter();
    endings.add(handle::leave);
    return handle.address();
  }

  long[] of(List<? extends Resource> resources) {
    long[] addresses = new long[resources.size()];
    for (int i = 0; i < addresses.length; i++) {
      addresses[i] = of(resources.get(i));
    }
    return addresses;
  }

  long own(long address, LongConsumer release) {
    endings.add(() -> release.accept(address));
    return address;
  }

  <T extends Resource> T own(T resource) {
    endings.add(resource::close);
    return resource;
  }

  long list(Iterable<Map.Entry<String, NDArray>> arrays) {
    long list = own(Native.listCreate(), Native::listRelease);
    for (Map.Entry<String, NDArray> each : arrays) {
      if (each.getValue() == null) {
        throw NdgraphException.invalid("'%s': expected an array, got null", each.getKey());
      }
      Native.listAppend(list, Native.utf8(nonNull(each.getKey(), "the name of an array")), of(each.getValue()));
    }
    return list;
  }

  long list(Map<String, NDArray> arrays) {
    return list(nonNull(arrays, "the map of arrays").entrySet());
  }

  List<NDArray> takeArrays(long list) {
    own(list, Native::listRelease);
    List<NDArray> arrays = new ArrayList<>();
    for (long i = 0, size = Native.listSize(list); i < size; i++) {
      arrays.add(new NDArray(Native.listValue(list, i)));
    }
    return arrays;
  }

  /** Makes a call that gives a list, and returns its arrays by name. */
  static Map<String, NDArray> named(ToLongFunction<Lease> call) {
    try (Lease lease = new Lease()) {
      long list = call.applyAsLong(lease);
      Map<String, NDArray> named = new LinkedHashMap<>();
      long index = 0;
      for (NDArray array : lease.takeArrays(list)) {
        named.put(Native.string(Native.listName(list, index++)), array);
      }
      return named;
    }
  }

  /** Makes a call that gives a handle or a number. */
  static long get(ToLongFunction<Lease> call) {
    try (Lease lease = new Lease()) {
      return call.applyAsLong(lease);
    }
  }

  /** Makes a call that gives an array of text, and returns its strings. */
  static List<String> strings(ToLongFunction<Lease> call) {
    try (NDArray array = new NDArray(get(call))) {
      return List.of(array.toStringArray());
    }
  }

  @Override
  public void close() {
    endings.forEach(Runnable::run);
  }
}
