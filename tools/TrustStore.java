import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;

/** Turns the machine's certificate authorities into a store for Java. Usage: java TrustStore.java IN.pem OUT.jks */
final class TrustStore {
  private TrustStore() {}

  public static void main(String[] paths) throws Exception {
    KeyStore store = KeyStore.getInstance("JKS");
    store.load(null, null);
    try (InputStream bundle = Files.newInputStream(Path.of(paths[0]))) {
      for (Certificate authority : CertificateFactory.getInstance("X.509").generateCertificates(bundle)) {
        store.setCertificateEntry("authority " + store.size(), authority);
      }
    }
    try (OutputStream out = Files.newOutputStream(Path.of(paths[1]))) {
      store.store(out, new char[0]);
    }
  }
}
