import java.io.IOException;
import java.lang.reflect.Method;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.Collectors;
import org.nd4j.nativeblas.NativeOps;

/** Writes the two generated classes of ND4J's back end. Its arguments are Libraries.java and the folder to fill. */
public final class BackendSources {
  private static final String PACKAGE = "org.ndgraph.nd4j.backend";

  private BackendSources() {}

  public static void main(String[] arguments) throws IOException {
    Path folder = Files.createDirectories(Path.of(arguments[1], PACKAGE.split("\\.")));
    String loader = Files.readString(Path.of(arguments[0]));
    Files.writeString(folder.resolve("Libraries.java"), loader.replace("org.ndgraph;", PACKAGE + ";"));
    String methods = Arrays.stream(NativeOps.class.getMethods()).map(BackendSources::refusing).sorted()
        .collect(Collectors.joining());
    Files.writeString(folder.resolve("UnsupportedNativeOps.java"), """
        package %s;

        /** Each of ND4J's native methods throws here, with its name. */
        @SuppressWarnings("rawtypes")
        public abstract class UnsupportedNativeOps implements org.nd4j.nativeblas.NativeOps {%s}
        """.formatted(PACKAGE, methods));
  }

  private static String refusing(Method method) {
    String parameters = Arrays.stream(method.getParameters())
        .map(each -> each.getType().getCanonicalName() + " " + each.getName()).collect(Collectors.joining(", "));
    return """

          @Override
          public %s %s(%s) {
            throw Engine.unsupported("NativeOps.%2$s");
          }
        """.formatted(method.getReturnType().getCanonicalName(), method.getName(), parameters);
  }
}
