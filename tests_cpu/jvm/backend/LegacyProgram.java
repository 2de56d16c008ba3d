import java.io.IOException;
import java.lang.reflect.Constructor;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.function.UnaryOperator;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.BaseBroadcastBoolOp;
import org.nd4j.linalg.api.ops.BaseScalarBoolOp;
import org.nd4j.linalg.api.ops.BaseTransformBoolOp;
import org.nd4j.linalg.api.ops.BroadcastOp;
import org.nd4j.linalg.api.ops.Op;
import org.nd4j.linalg.api.ops.RandomOp;
import org.nd4j.linalg.api.ops.TransformOp;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.conditions.Condition;
import org.nd4j.linalg.indexing.conditions.Conditions;

/** Runs every class of legacy op in ND4J's jar, but for the random ones, on arrays of each layout. */
final class LegacyProgram {
  private static final List<Class<?>> KNOWN =
      List.of(INDArray.class, Number.class, double.class, int[].class, Condition.class);
  /** The first three have no number, and the last two kill the JVM on nd4j-native. */
  private static final String LEFT_OUT = ".*/(grid/.*|meta/.*|(MaxOut|RelativeError|Stabilize).class)";

  private LegacyProgram() {}

  public static void main(String[] arguments) throws IOException, ClassNotFoundException {
    try (ZipFile jar = new ZipFile(Op.class.getProtectionDomain().getCodeSource().getLocation().getPath())) {
      for (String file : jar.stream().map(ZipEntry::getName).sorted().toList()) {
        if (file.matches("org/nd4j/linalg/api/ops/impl/[\\w/]+\\.class") && !file.matches(LEFT_OUT)) {
          run(Class.forName(file.replace(".class", "").replace('/', '.'), false, Op.class.getClassLoader()));
        }
      }
    }
  }

  private static void run(Class<?> type) {
    if (!Op.class.isAssignableFrom(type) || RandomOp.class.isAssignableFrom(type)
        || Modifier.isAbstract(type.getModifiers())) {
      return;
    }
    Arrays.stream(type.getConstructors()).filter(each -> each.getParameterCount() > 0)
        .filter(each -> KNOWN.containsAll(List.of(each.getParameterTypes())))
        .min(Comparator.<Constructor<?>>comparingInt(each -> Math.abs(arrayCount(each) - wantedArrays(type)))
            .thenComparing(each -> !List.of(each.getParameterTypes()).contains(Condition.class))
            .thenComparing(each -> -each.getParameterCount()).thenComparing(Constructor::toString))
        .ifPresent(chosen -> ArrayProgram.LAYOUTS.forEach((name, layout) -> {
          Object[] given = argumentsOf(chosen, layout);
          Results.show(type.getSimpleName() + " " + name, () -> Nd4j.exec((Op) chosen.newInstance(given)));
        }));
  }

  private static int arrayCount(Constructor<?> constructor) {
    return (int) Arrays.stream(constructor.getParameterTypes()).filter(INDArray.class::equals).count();
  }

  private static int wantedArrays(Class<?> type) {
    if (type.getPackageName().endsWith("reduce3") || BaseScalarBoolOp.class.isAssignableFrom(type)) {
      return 2;
    }
    if (BroadcastOp.class.isAssignableFrom(type) || type.getName().matches(".*transforms.*(pairwise|M(ax|in)$).*")) {
      return 3;
    }
    return TransformOp.class.isAssignableFrom(type) ? 2 : 1;
  }

  /** The last of several arrays is the output, unless the op reduces a pair. */
  private static Object[] argumentsOf(Constructor<?> constructor, UnaryOperator<INDArray> layout) {
    Class<?> type = constructor.getDeclaringClass();
    boolean givesBooleans = BaseTransformBoolOp.class.isAssignableFrom(type)
        || BaseScalarBoolOp.class.isAssignableFrom(type) || BaseBroadcastBoolOp.class.isAssignableFrom(type);
    Object[] arguments = new Object[constructor.getParameterCount()];
    for (int i = 0, arrays = 0; i < arguments.length; i++) {
      Class<?> wanted = constructor.getParameterTypes()[i];
      if (wanted != INDArray.class) {
        arguments[i] = wanted == int[].class ? new int[] {1}
            : wanted == Condition.class ? Conditions.greaterThan(0.5) : (Object) (0.25 * (i + 1));
      } else if (++arrays == 2 && BroadcastOp.class.isAssignableFrom(type)) {
        arguments[i] = Results.filled(DataType.FLOAT, 0.1, 0.9, 5);
      } else {
        boolean isOutput = arrays > 1 && arrays == arrayCount(constructor);
        INDArray numbers = Results.filled(DataType.FLOAT, 0.1, 0.9, 4, 5);
        boolean isBoolean = isOutput && givesBooleans || type.getSimpleName().matches("BooleanNot|And|Or|Xor");
        arguments[i] = layout.apply(isBoolean ? numbers.gt(0.5) : numbers);
      }
    }
    return arguments;
  }
}
