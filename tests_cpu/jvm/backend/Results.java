import java.util.Arrays;
import java.util.Random;
import java.util.concurrent.Callable;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** Prints a line for each result of a program, for test_nd4j_backend.py to compare between the back ends. */
final class Results {
  private static final Random NUMBERS = new Random(7);

  private Results() {}

  /** The numbers come from Java, so that they do not depend on the back end. */
  static INDArray filled(DataType dtype, double low, double high, long... shape) {
    int count = (int) Arrays.stream(shape).reduce(1, (a, b) -> a * b);
    return Nd4j.create(NUMBERS.doubles(count, low, high).toArray(), shape, 'c').castTo(dtype);
  }

  static INDArray floats(long... shape) {
    return filled(DataType.FLOAT, -1, 1, shape);
  }

  static void show(String name, Callable<?> result) {
    String text;
    try {
      text = describe(result.call());
    } catch (Exception failure) {
      text = "error\t" + failure.getClass().getSimpleName() + "\t" + failure.getMessage();
    }
    System.out.println(name + "\t" + text.replace('\n', ' '));
  }

  private static String describe(Object result) {
    if (result instanceof Number number) {
      return "numbers\tnumber\t" + number;
    }
    if (!(result instanceof INDArray array)) {
      return "text\t\t" + result;
    }
    String type = array.dataType() + Arrays.toString(array.shape());
    if (array.isS()) {
      return "text\t" + type + "\t" + array;
    }
    double[] numbers = array.isEmpty() ? new double[0] : array.castTo(DataType.DOUBLE).dup('c').data().asDouble();
    return "numbers\t" + type + "\t" + Arrays.toString(numbers).replaceAll("[\\[\\],]", "");
  }
}
