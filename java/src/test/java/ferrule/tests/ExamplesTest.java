package ferrule.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.awt.image.BufferedImage;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import javax.imageio.ImageIO;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag("clients")
class ExamplesTest {
  @TempDir Path folder;

  @Test
  void theDetectorFindsTwoPhrases() throws Exception {
    String sound = System.getProperty("speech", "");
    assumeTrue(new File(sound).exists(), "-Dspeech names no file");
    List<String> lines =
        Jvm.run(List.of(Jvm.FERRULE), "examples/SpeechDetector.java", Jvm.silero(), sound);
    assertEquals(2, lines.size(), lines.toString());
    double pause =
        Double.parseDouble(lines.get(1).split(" ")[0])
            - Double.parseDouble(lines.get(0).split(" ")[1]);
    assertTrue(pause > 1.5 && pause < 3, lines.toString());
  }

  private String picture(String name, int size, int colour) throws Exception {
    var image = new BufferedImage(size, size, BufferedImage.TYPE_INT_RGB);
    for (int i = 0; i < size * size; i++) {
      image.setRGB(i % size, i / size, colour);
    }
    ImageIO.write(image, "png", folder.resolve(name).toFile());
    return folder.resolve(name).toString();
  }

  @Test
  void theEncoderTellsColoursApart() throws Exception {
    byte[] pool =
        Models.unary(
            "GlobalAveragePool",
            Models.tensor(Models.FLOAT, "n", 3, 8, 6),
            Models.unranked(Models.FLOAT));
    String model = Files.write(folder.resolve("pool.onnx"), pool).toString();
    String red = picture("red.png", 4, 0xff0000);
    String large = picture("large.png", 20, 0xff0000);
    String blue = picture("blue.png", 4, 0x0000ff);
    // The cosine of (2.249, -2.036, -1.804) and (-2.118, -2.036, 2.640).
    assertEquals(
        List.of("1.0000 " + red, "1.0000 " + large, "-0.3861 " + blue),
        Jvm.run(List.of(Jvm.FERRULE), "examples/ImageEncoder.java", model, red, large, blue));
  }
}
