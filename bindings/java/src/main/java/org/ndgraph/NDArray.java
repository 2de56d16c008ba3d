package org.ndgraph;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.ndgraph.NdgraphException.nonNull;

import java.lang.reflect.Array;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.function.IntFunction;
import java.util.function.LongFunction;
import java.util.function.ObjLongConsumer;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

/**
 * An array, or a {@link Sparse} matrix, on the CPU or a GPU. Elements come and go in C order, and with no shape given
 * they make a vector. A graph's inputs and results may also be {@link Containers}.
 */
public final class NDArray extends Resource implements Value<NDArray> {
  private static final int FIRST_SIZE = 3;

  NDArray(long handle) {
    super(handle, Native::valueRelease);
    Scope.adopt(this);
    MemoryPressure.check(handle);
  }

  public static NDArray of(float[] elements, long... shape) {
    return copyOf(DType.FLOAT32, elements, shape);
  }

  public static NDArray of(double[] elements, long... shape) {
    return copyOf(DType.FLOAT64, elements, shape);
  }

  public static NDArray of(long[] elements, long... shape) {
    return copyOf(DType.INT64, elements, shape);
  }

  public static NDArray of(int[] elements, long... shape) {
    return copyOf(DType.INT32, elements, shape);
  }

  public static NDArray of(short[] elements, long... shape) {
    return copyOf(DType.INT16, elements, shape);
  }

  public static NDArray of(byte[] elements, long... shape) {
    return copyOf(DType.INT8, elements, shape);
  }

  public static NDArray of(boolean[] elements, long... shape) {
    return copyOf(DType.BOOL, elements, shape);
  }

  public static NDArray of(String[] elements, long... shape) {
    return copyOf(DType.UTF8, elements, shape);
  }

  /** Copies nested arrays of any depth, such as a {@code float[][]}, whose rows must have equal lengths. */
  public static NDArray of(Object[] nested) {
    return NestedArrays.toNdArray(nested);
  }

  public static NDArray scalar(float number) {
    return create(DType.FLOAT32, new float[] {number});
  }

  public static NDArray scalar(double number) {
    return create(DType.FLOAT64, new double[] {number});
  }

  public static NDArray scalar(long number) {
    return create(DType.INT64, new long[] {number});
  }

  public static NDArray scalar(boolean flag) {
    return create(DType.BOOL, new boolean[] {flag});
  }

  /** Uses what remains of a direct buffer in the native byte order, with no copy. The array keeps the buffer alive. */
  public static NDArray wrap(ByteBuffer buffer, DType dtype, long... shape) {
    nonNull(buffer, "buffer");
    if (nonNull(dtype, "dtype") == DType.UTF8 || buffer.remaining() % dtype.bytes() != 0) {
      throw NdgraphException.invalid("%d bytes cannot be elements of %s", buffer.remaining(), dtype);
    }
    ByteOrder order = dtype.bytes() == 1 ? ByteOrder.nativeOrder() : buffer.order();
    return borrow(buffer, order, dtype, buffer.remaining() / dtype.bytes(), shape);
  }

  public static NDArray wrap(FloatBuffer buffer, long... shape) {
    return borrow(buffer, nonNull(buffer, "buffer").order(), DType.FLOAT32, buffer.remaining(), shape);
  }

  public static NDArray wrap(DoubleBuffer buffer, long... shape) {
    return borrow(buffer, nonNull(buffer, "buffer").order(), DType.FLOAT64, buffer.remaining(), shape);
  }

  public static NDArray wrap(IntBuffer buffer, long... shape) {
    return borrow(buffer, nonNull(buffer, "buffer").order(), DType.INT32, buffer.remaining(), shape);
  }

  public static NDArray wrap(LongBuffer buffer, long... shape) {
    return borrow(buffer, nonNull(buffer, "buffer").order(), DType.INT64, buffer.remaining(), shape);
  }

  /** Reads a file that {@code Nd4j.write} saved, a .npy file, or one of {@link #saveMatrix}. */
  public static NDArray load(Path path) {
    return NativeFiles.read(path, name -> new NDArray(Native.arrayLoad(name)));
  }

  public static NDArray loadNpy(Path path) {
    return NativeFiles.read(path, name -> new NDArray(Native.npyLoad(name)));
  }

  public static Map<String, NDArray> loadNpz(Path path) {
    return NativeFiles.read(path, name -> Lease.named(lease -> Native.npzLoad(name)));
  }

  /** Reads a safetensors file or an .npz archive. */
  public static Map<String, NDArray> loadArrays(Path path) {
    return NativeFiles.read(path, name -> Lease.named(lease -> Native.arraysLoad(name)));
  }

  /** The file's name must end in .safetensors or .npz. */
  public static void saveArrays(Path path, Map<String, NDArray> arrays) {
    try (Lease lease = new Lease()) {
      NativeFiles.save(path, name -> Native.arraysSave(name, lease.list(arrays)));
    }
  }

  public static void saveNpz(Path path, Map<String, NDArray> arrays) {
    try (Lease lease = new Lease()) {
      NativeFiles.save(path, name -> Native.npzSave(name, lease.list(arrays)));
    }
  }

  /** Writes a file for {@code Nd4j.read}. */
  public void saveBin(Path path) {
    save(path, Native::binSave);
  }

  /** The name must end in .csv, .mtx (MatrixMarket), .ijv, .bmat (CNTK) or, if it is sparse, .npz (SciPy). */
  public void saveMatrix(Path path) {
    save(path, Native::matrixSave);
  }

  public void saveNpy(Path path) {
    save(path, Native::npySave);
  }

  @Override
  public DType dtype() {
    return DType.of(describe()[0]);
  }

  @Override
  public long[] shape() {
    long[] words = describe();
    return Arrays.copyOfRange(words, FIRST_SIZE, (words.length + FIRST_SIZE) / 2);
  }

  /** Strides count elements. */
  public long[] strides() {
    long[] words = describe();
    return Arrays.copyOfRange(words, (words.length + FIRST_SIZE) / 2, words.length);
  }

  public long size() {
    return Arrays.stream(shape()).reduce(1, (product, size) -> product * size);
  }

  /** Returns "cpu" or "cuda:N". */
  public String device() {
    long gpu = describe()[1];
    return gpu < 0 ? "cpu" : "cuda:" + gpu;
  }

  /** Returns an array that shares these elements if they have this dtype, and else a copy. */
  public NDArray to(DType dtype) {
    return new NDArray(withHandle(handle -> Native.arrayConvert(handle, nonNull(dtype, "dtype").number(), null)));
  }

  /** Returns the array on "cpu", "cuda" or "cuda:N". The elements are copied only if they are elsewhere. */
  public NDArray to(String device) {
    return new NDArray(Lease.get(lease -> Native.arrayConvert(lease.of(this), 0, Native.utf8(device))));
  }

  /** Returns "dense", "csr", "csc", "block_row" or "block_column". */
  public String format() {
    return Native.string(withHandle(Native::arrayFormat));
  }

  /** Returns the number of stored elements. */
  public long stored() {
    return withHandle(Native::arrayStored);
  }

  /** Returns the same matrix in one of the formats that {@link #format} lists. */
  public NDArray reformat(String format) {
    return new NDArray(withHandle(handle -> Native.arrayReformat(handle, Native.utf8(format))));
  }

  /** Returns element `index` along the first axis, as a view. */
  public NDArray get(long index) {
    long[] shape = shape();
    if (shape.length == 0 || index < -shape[0] || index >= shape[0]) {
      throw NdgraphException.invalid("the index %d is outside the shape %s", index, Arrays.toString(shape));
    }
    Settings range = new Settings().with("axis", 0).with("start", Math.floorMod(index, shape[0])).with("count", 1);
    try (NDArray slice = Calls.one("narrow", List.of(this), range)) {
      return Calls.one("squeeze", List.of(slice), new Settings().with("axes", 0));
    }
  }

  /** Returns the element at one index for each axis. An array of one element needs no index. */
  public double getDouble(long... index) {
    return element(index, NDArray::toDoubleArray)[0];
  }

  /** Returns an element as {@link #getDouble} finds it. */
  public float getFloat(long... index) {
    return element(index, NDArray::toFloatArray)[0];
  }

  /** Returns an element as {@link #getDouble} finds it. */
  public long getLong(long... index) {
    return element(index, NDArray::toLongArray)[0];
  }

  /** Returns an element as {@link #getDouble} finds it. One that an int cannot hold is an error. */
  public int getInt(long... index) {
    long number = getLong(index);
    if (number != (int) number) {
      throw NdgraphException.invalid("expected an element that an int holds, got %d", number);
    }
    return (int) number;
  }

  /** Returns an element as {@link #getDouble} finds it. */
  public boolean getBoolean(long... index) {
    return element(index, NDArray::toBooleanArray)[0];
  }

  /** Returns an element as {@link #getDouble} finds it. */
  public String getString(long... index) {
    return element(index, NDArray::toStringArray)[0];
  }

  /** Returns a copy as nested arrays of the array's rank, as in {@code toNested(float[][].class)}. */
  public <T> T toNested(Class<T> type) {
    return NestedArrays.toNested(this, type);
  }

  public float[] toFloatArray() {
    return read(DType.FLOAT32, float[]::new);
  }

  public double[] toDoubleArray() {
    return read(DType.FLOAT64, double[]::new);
  }

  public long[] toLongArray() {
    return read(DType.INT64, long[]::new);
  }

  public int[] toIntArray() {
    return read(DType.INT32, int[]::new);
  }

  public byte[] toByteArray() {
    return read(dtype() == DType.UINT8 ? DType.UINT8 : DType.INT8, byte[]::new);
  }

  public boolean[] toBooleanArray() {
    return read(DType.BOOL, boolean[]::new);
  }

  public String[] toStringArray() {
    try (Lease lease = new Lease()) {
      long handle = lease.of(this);
      String[] strings = new String[fitted(size())];
      Arrays.setAll(strings, index -> Native.string(Native.arrayText(handle, index)));
      return strings;
    }
  }

  /**
   * Returns the same memory if that is on the CPU and in C order, and else a copy. The buffer stays valid after the
   * array is closed.
   */
  public ByteBuffer asBuffer() {
    try (NDArray host = to("cpu");
        NDArray dense = host.isInOrder() ? host.to("cpu") : Ops.contiguous(host)) {
      int bytes = fitted(size() * dtype().bytes());
      long address = dense.address();
      ByteBuffer buffer = (ByteBuffer) Native.bufferAt(address, bytes);
      long owner = Lease.get(lease -> Native.valueRetain(lease.of(dense)));
      new Handle(buffer, owner, Native::valueRelease);
      return (dense.describe()[2] != 0 ? buffer.asReadOnlyBuffer() : buffer).order(ByteOrder.nativeOrder());
    }
  }

  /**
   * Returns the address of the first element on the array's device, for other native code. The address lasts until the
   * array is closed.
   */
  public long address() {
    return Lease.get(lease -> Native.arrayAddress(lease.of(this)));
  }

  public ValueKind kind() {
    return ValueKind.of(Lease.get(lease -> Native.valueKind(lease.of(this))));
  }

  @Override
  public String toString() {
    return textOrReason("NDArray", this::text);
  }

  private String text() {
    final int maxShown = 20;
    if (kind() != ValueKind.TENSOR) {
      return kind().toString();
    }
    String type = dtype() + Arrays.toString(shape()) + " on " + device();
    if (!format().equals("dense")) {
      return type + " as " + format() + ", with " + stored() + " stored";
    }
    if (size() > maxShown) {
      return type;
    }
    return type + ": " + switch (dtype()) {
      case UTF8 -> Arrays.toString(toStringArray());
      case BOOL -> Arrays.toString(toBooleanArray());
      case FLOAT64 -> Arrays.toString(toDoubleArray());
      case UINT64 -> Arrays.stream(toLongArray()).mapToObj(Long::toUnsignedString).toList();
      default -> dtype().isFloating() ? Arrays.toString(toFloatArray()) : Arrays.toString(toLongArray());
    };
  }

  private static long[] checkedShape(long[] given, long count) {
    long[] shape = nonNull(given, "shape").length > 0 ? given.clone() : new long[] {count};
    if (Arrays.stream(shape).asDoubleStream().reduce(1, (product, size) -> product * size) != count) {
      throw NdgraphException.invalid("%d elements do not fill the shape %s", count, Arrays.toString(shape));
    }
    return shape;
  }

  private static NDArray copyOf(DType dtype, Object elements, long[] shape) {
    return create(dtype, elements, checkedShape(shape, Array.getLength(nonNull(elements, "elements"))));
  }

  static NDArray create(DType dtype, Object elements, long... shape) {
    if (elements instanceof String[] strings) {
      byte[][] encoded =
          Arrays.stream(strings).map(each -> nonNull(each, "elements").getBytes(UTF_8)).toArray(byte[][]::new);
      return new NDArray(Native.arrayCreateText(shape.length, shape, encoded));
    }
    return new NDArray(Native.arrayCreate(dtype.number(), shape.length, shape, elements));
  }

  private static NDArray borrow(Buffer buffer, ByteOrder order, DType dtype, long count, long[] given) {
    if (!buffer.isDirect() || order != ByteOrder.nativeOrder()) {
      throw NdgraphException.invalid("expected a direct buffer in the order %s, got a %s one in the order %s",
          ByteOrder.nativeOrder(), buffer.isDirect() ? "direct" : "heap", order);
    }
    long[] shape = checkedShape(given, count);
    return new NDArray(
        Native.arrayBorrow(buffer.slice(), dtype.number(), shape.length, shape, buffer.isReadOnly() ? 1 : 0));
  }

  static int fitted(long length) {
    if (length > Integer.MAX_VALUE) {
      throw NdgraphException.invalid("Java's arrays and buffers cannot hold %d elements", length);
    }
    return (int) length;
  }

  private <T> T element(long[] index, Function<NDArray, T> reader) {
    if (nonNull(index, "index").length == 0 && size() == 1) {
      return reader.apply(this);
    }
    long[] shape = shape();
    if (index.length != shape.length || IntStream.range(0, shape.length)
        .anyMatch(axis -> index[axis] < -shape[axis] || index[axis] >= shape[axis])) {
      throw NdgraphException.invalid("expected the index of one element of the shape %s, got %s",
          Arrays.toString(shape), Arrays.toString(index));
    }
    long[] begin =
        IntStream.range(0, shape.length).mapToLong(axis -> Math.floorMod(index[axis], shape[axis])).toArray();
    long[] ones = LongStream.generate(() -> 1).limit(shape.length).toArray();
    try (NDArray one = Calls.one("slice", List.of(this), new Settings().with("begin", begin).with("size", ones))) {
      return reader.apply(one);
    }
  }

  private <T> T withHandle(LongFunction<T> use) {
    try (Lease lease = new Lease()) {
      return use.apply(lease.of(this));
    }
  }

  private void save(Path path, ObjLongConsumer<byte[]> writer) {
    try (Lease lease = new Lease()) {
      NativeFiles.save(path, name -> writer.accept(name, lease.of(this)));
    }
  }

  private long[] describe() {
    return withHandle(Native::arrayDescribe);
  }

  private boolean isInOrder() {
    long[] shape = shape();
    long[] strides = strides();
    long expected = 1;
    for (int axis = shape.length - 1; axis >= 0; expected *= shape[axis--]) {
      if (shape[axis] != 1 && strides[axis] != expected) {
        return false;
      }
    }
    return true;
  }

  <T> T read(DType dtype, IntFunction<T> allocate) {
    try (Lease lease = new Lease()) {
      int count = fitted(size());
      T elements = allocate.apply(count);
      long host = lease.own(Native.arrayConvert(lease.of(this), dtype.number(), Native.utf8("cpu")),
          Native::valueRelease);
      Native.arrayRead(host, elements, (long) count * dtype.bytes());
      return elements;
    }
  }
}
