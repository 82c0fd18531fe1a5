package ferrule.bench;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ferrule.ImageConverter;
import java.awt.image.BufferedImage;
import java.awt.image.WritableRaster;
import java.util.Random;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.Warmup;

/** ImageConverter, and the loops that it replaces. The loops' time leaves out any tensor. */
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MICROSECONDS)
@Warmup(iterations = 3, time = 1)
@Measurement(iterations = 6, time = 500, timeUnit = TimeUnit.MILLISECONDS)
// The heap is ready beforehand, so that no one pays for its page faults.
@Fork(
    value = 1,
    jvmArgsAppend = {"-Xms1g", "-Xmx1g", "-XX:+AlwaysPreTouch"})
@State(Scope.Thread)
public class Images {
  private static final int SIDE = 1024;

  /** What ImageIO makes of a JPEG file, and what drawing usually goes into. */
  @Param({"TYPE_3BYTE_BGR", "TYPE_INT_RGB"})
  public String type;

  private final ImageConverter converter = new ImageConverter();
  private int typeNumber;
  private BufferedImage image;
  private float[][][][] nested;
  private OnnxTensor tensor;

  @Setup
  public void draw() throws ReflectiveOperationException, OrtException {
    typeNumber = BufferedImage.class.getField(type).getInt(null);
    image = new BufferedImage(SIDE, SIDE, typeNumber);
    image.setRGB(0, 0, SIDE, SIDE, new Random(1).ints(SIDE * SIDE).toArray(), 0, SIDE);
    nested = toArraysByLoop();
    tensor = OnnxTensor.createTensor(OrtEnvironment.getEnvironment(), nested);
  }

  @Benchmark
  public void toTensor() throws OrtException {
    converter.toTensor(image).close();
  }

  @Benchmark
  public float[][][][] toArraysByLoop() {
    var arrays = new float[1][3][SIDE][SIDE];
    for (int y = 0; y < SIDE; y++) {
      for (int x = 0; x < SIDE; x++) {
        int rgb = image.getRGB(x, y);
        arrays[0][0][y][x] = (rgb >> 16 & 255) / 255f;
        arrays[0][1][y][x] = (rgb >> 8 & 255) / 255f;
        arrays[0][2][y][x] = (rgb & 255) / 255f;
      }
    }
    return arrays;
  }

  @Benchmark
  public BufferedImage toImage() throws OrtException {
    return converter.toImage(tensor, 0);
  }

  @Benchmark
  public void intoImage() throws OrtException {
    converter.read(tensor, 0, image);
  }

  @Benchmark
  public BufferedImage toImageByLoop() {
    var result = new BufferedImage(SIDE, SIDE, typeNumber);
    WritableRaster raster = result.getRaster();
    for (int y = 0; y < SIDE; y++) {
      for (int x = 0; x < SIDE; x++) {
        for (int channel = 0; channel < 3; channel++) {
          int sample = Math.round(nested[0][channel][y][x] * 255);
          raster.setSample(x, y, channel, Math.max(0, Math.min(255, sample)));
        }
      }
    }
    return result;
  }
}
