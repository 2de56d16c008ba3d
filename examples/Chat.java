import ai.djl.huggingface.tokenizers.HuggingFaceTokenizer;
import java.io.IOException;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Map;
import java.util.Scanner;
import org.ndgraph.Generation;
import org.ndgraph.GenerationOptions;
import org.ndgraph.Graph;
import org.ndgraph.GraphOptions;
import org.ndgraph.Session;

/**
 * Chats with SmolLM2-135M-Instruct. Each line of the standard input is a message.
 *
 * <p>It needs ai.djl.huggingface:tokenizers:0.36.0 and the jars that it depends on, and a folder with model.onnx and
 * tokenizer.json. Either of the first two commands makes one.
 *
 * <pre>
 * python -m onnxruntime_genai.models.builder -m HuggingFaceTB/SmolLM2-135M-Instruct -p int4 -e cpu -o smollm2 \
 *     --extra_options hf_token=false
 * optimum-cli export onnx -m HuggingFaceTB/SmolLM2-135M-Instruct --task text-generation-with-past smollm2
 * java -cp 'ndgraph.jar:djl/*' Chat.java smollm2 [DEVICE]
 * </pre>
 */
public final class Chat {
  // The model was trained on turns in this form, which is called ChatML.
  private static final String END = "<|im_end|>";
  private static final String OPENING =
      "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face" + END;
  private static final String TURN = "\n<|im_start|>user\n%s" + END + "\n<|im_start|>assistant\n";

  private Chat() {}

  public static void main(String[] arguments) throws IOException {
    if (arguments.length == 0) {
      System.err.println("Usage: Chat.java FOLDER [DEVICE]");
      System.exit(2);
    }
    // Otherwise DJL reports its use over the network, and on a machine with a GPU downloads a library.
    System.setProperty("ai.djl.offline", "true");
    Path folder = Path.of(arguments[0]);
    GraphOptions device = GraphOptions.DEFAULT.withDevice(arguments.length > 1 ? arguments[1] : "cpu");
    Map<String, String> verbatim = Map.of("addSpecialTokens", "false", "truncation", "false", "padding", "false");
    try (HuggingFaceTokenizer tokenizer = HuggingFaceTokenizer.newInstance(folder.resolve("tokenizer.json"), verbatim);
        Graph graph = Graph.load(folder.resolve("model.onnx"), device);
        Session session = graph.session()) {
      long end = tokenizer.encode(END).getIds()[0];
      // The session holds the conversation so far, so each turn feeds only the text that it has not seen.
      GenerationOptions options = GenerationOptions.DEFAULT.withMaxTokens(256).withStop(end).withSession(session);
      String unseen = OPENING;
      for (Scanner messages = new Scanner(System.in); messages.hasNextLine();) {
        long[] prompt = tokenizer.encode(unseen + TURN.formatted(messages.nextLine().strip())).getIds();
        try (Generation<Long> answer = graph.generate(prompt, options)) {
          unseen = print(answer, tokenizer) == end ? "" : END; // An answer that was cut short still needs its end.
        }
      }
    }
  }

  /** Prints the answer as it comes, and returns its last token. */
  private static long print(Generation<Long> answer, HuggingFaceTokenizer tokenizer) {
    long token = Generation.NO_TOKEN;
    long[] held = {};
    while (answer.hasNext()) {
      token = answer.next();
      held = Arrays.copyOf(held, held.length + 1);
      held[held.length - 1] = token;
      String text = tokenizer.decode(held, true);
      // A character may take several tokens, and until its last it is decoded as the replacement character.
      if (!text.endsWith("\uFFFD")) {
        System.out.print(text);
        held = new long[0];
      }
    }
    System.out.println();
    return token;
  }
}
