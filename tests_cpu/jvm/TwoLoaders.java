import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;

/** Runs the example from two class loaders, as an application server would. Usage: JAR CLASSES GRAPH */
final class TwoLoaders {
  private TwoLoaders() {}

  public static void main(String[] arguments) throws Exception {
    URL[] urls = {Path.of(arguments[0]).toUri().toURL(), Path.of(arguments[1]).toUri().toURL()};
    for (ClassLoader loader : new ClassLoader[] {new URLClassLoader(urls, null), new URLClassLoader(urls, null)}) {
      loader.loadClass("Moons").getMethod("main", String[].class).invoke(null, (Object) new String[] {arguments[2]});
    }
  }
}
