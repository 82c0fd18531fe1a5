package ferrule.tests;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import com.google.gson.JsonParser;
import dev.langchain4j.model.embedding.onnx.allminilml6v2.AllMiniLmL6V2EmbeddingModel;
import dev.langchain4j.model.embedding.onnx.allminilml6v2q.AllMiniLmL6V2QuantizedEmbeddingModel;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;
import opennlp.dl.vectors.SentenceVectorsDL;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Libraries that were compiled against ONNX Runtime's jar, as Maven Central has them. */
@Tag("clients")
class ClientsTest {
  private static final List<String> TEXTS =
      List.of(
          "Hello",
          "The quick brown fox jumps over the lazy dog.",
          "Grüße aus Köln, 東京 and beyond. ".repeat(8));

  /** Prints three lines for each text: from langchain4j, its quantised model, and OpenNLP. */
  static final class Embedder {
    public static void main(String[] arguments) throws Exception {
      var plain = new AllMiniLmL6V2EmbeddingModel();
      var quantised = new AllMiniLmL6V2QuantizedEmbeddingModel();
      var openNlp =
          new SentenceVectorsDL(Path.of(arguments[0]).toFile(), Path.of(arguments[1]).toFile());
      for (String text : TEXTS) {
        System.out.println(Arrays.toString(plain.embed(text).content().vector()));
        System.out.println(Arrays.toString(quantised.embed(text).content().vector()));
        System.out.println(Arrays.toString(openNlp.getVectors(text)));
      }
    }
  }

  private static Path unpack(String resource, Path folder) throws Exception {
    try (InputStream stream = ClassLoader.getSystemResourceAsStream(resource)) {
      Files.copy(stream, folder.resolve(resource));
    }
    return folder.resolve(resource);
  }

  private static double[] numbers(String line) {
    return Arrays.stream(line.replaceAll("[\\[\\]]", "").split(","))
        .mapToDouble(Double::parseDouble)
        .toArray();
  }

  private static double distance(double[] a, double[] b) {
    return Math.sqrt(IntStream.range(0, a.length).mapToDouble(i -> Math.pow(a[i] - b[i], 2)).sum());
  }

  @Test
  void langchain4jAndOpenNlpGiveOnnxRuntimesEmbeddings(@TempDir Path folder) throws Exception {
    String tokenizer = Files.readString(unpack("all-minilm-l6-v2-tokenizer.json", folder));
    var words =
        JsonParser.parseString(tokenizer)
            .getAsJsonObject()
            .getAsJsonObject("model")
            .getAsJsonObject("vocab");
    String[] command = {
      // The tokenizer's own JNI is not under test.
      "-XX:-CheckJNICalls",
      "-DDJL_CACHE_DIR=" + folder,
      Embedder.class.getName(),
      unpack("all-minilm-l6-v2.onnx", folder).toString(),
      Files.write(folder.resolve("vocab.txt"), words.keySet()).toString()
    };
    List<String> theirs = Jvm.run(List.of(Jvm.NEW_ORT), command);
    List<String> ours = Jvm.run(List.of(Jvm.FERRULE), command);
    assertEquals(3 * TEXTS.size(), ours.size());
    for (int i = 0; i < ours.size(); i++) {
      double[] expected = numbers(theirs.get(i));
      double[] found = numbers(ours.get(i));
      assertEquals(384, found.length);
      if (i % 3 != 1) {
        assertArrayEquals(expected, found, 1e-5);
      } else {
        // A last bit can round an activation to the other byte, so the yardstick is what quantising
        // itself does.
        assertTrue(distance(expected, found) < distance(expected, numbers(theirs.get(i - 1))) / 2);
      }
    }
  }
}
