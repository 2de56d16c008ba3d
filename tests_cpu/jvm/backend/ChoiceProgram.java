import org.nd4j.linalg.factory.Nd4j;

/** Names the back end that ND4J has chosen, and shows that it works. */
final class ChoiceProgram {
  private ChoiceProgram() {}

  public static void main(String[] arguments) {
    Results.show("back end", () -> Nd4j.getBackend().getClass().getSimpleName() + " " + Nd4j.ones(2, 3).sumNumber());
  }
}
