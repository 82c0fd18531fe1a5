package ferrule.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.awt.image.BufferedImage;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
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

  @Test
  void theManualsExamplesRun() throws Exception {
    String body =
        Pattern.compile("(?s)```java\n(.*?)```")
            .matcher(Files.readString(Path.of("../docs/java.md")))
            .results()
            .map(block -> block.group(1))
            .collect(Collectors.joining());
    Files.write(folder.resolve("model.onnx"), Models.identity(Models.tensor(Models.FLOAT, "n", 3)));
    Files.write(
        folder.resolve("resnet.onnx"),
        Models.unary(
            "Flatten",
            Models.tensor(Models.FLOAT, 1, 3, 224, 224),
            Models.tensor(Models.FLOAT, 1, 150528)));
    picture("photo.png", 4, 0);
    String imports =
        Stream.of(
                "ai.onnxruntime",
                "ferrule",
                "java.awt.image",
                "java.io",
                "java.nio",
                "java.nio.file",
                "java.util",
                "javax.imageio")
            .map(name -> "import " + name + ".*;")
            .collect(Collectors.joining());
    String program =
        imports
            + "class Manual { public static void main(String[] arguments) throws Exception {"
            + body.replaceAll("\"(\\w+\\.(onnx|png))\"", "\"" + folder + "/$1\"")
            + "}}";
    String source = Files.writeString(folder.resolve("Manual.java"), program).toString();
    assertEquals(List.of("[1.0, 2.0, 3.0]", "6.0"), Jvm.run(List.of(Jvm.FERRULE), source));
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
