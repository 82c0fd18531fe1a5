import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.TensorInfo;
import ferrule.ImageConverter;
import java.awt.Graphics2D;
import java.awt.RenderingHints;
import java.awt.image.BufferedImage;
import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import javax.imageio.ImageIO;

/**
 * Encodes pictures with a model that takes normalised RGB as [1, 3, height, width], and prints how
 * like the first picture each one is. The input and the output are pinned: their memory is made
 * once, and every picture passes through it.
 *
 * <pre>java -cp ferrule.jar ImageEncoder.java encoder.onnx a.jpg b.png</pre>
 */
public final class ImageEncoder implements AutoCloseable {
  /** The side of a picture, where the model does not fix one. */
  private static final int DEFAULT_SIZE = 224;

  private static final ImageConverter IMAGE_NET =
      new ImageConverter()
          .withNormalization(
              new float[] {0.485f, 0.456f, 0.406f}, new float[] {0.229f, 0.224f, 0.225f});

  private final OrtSession session;
  private final String inputName;
  private final String outputName;
  private final BufferedImage canvas;
  private final OnnxTensor input;
  private final OnnxTensor output;
  private final FloatBuffer embedding;

  ImageEncoder(String model) throws OrtException {
    OrtEnvironment env = OrtEnvironment.getEnvironment();
    session = env.createSession(model);
    inputName = session.getInputNames().iterator().next();
    outputName = session.getOutputNames().iterator().next();
    long[] declared = ((TensorInfo) session.getInputInfo().get(inputName).getInfo()).getShape();
    canvas = new BufferedImage(side(declared, 3), side(declared, 2), BufferedImage.TYPE_INT_RGB);
    input = IMAGE_NET.toTensor(canvas);

    // A model may not declare its output's shape, so one run finds it out.
    try (OrtSession.Result result = session.run(Map.of(inputName, input), Set.of(outputName))) {
      TensorInfo info = ((OnnxTensor) result.get(0)).getInfo();
      int bytes = Math.toIntExact(info.getNumElements() * Float.BYTES);
      embedding = ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder()).asFloatBuffer();
      output = OnnxTensor.createTensor(env, embedding, info.getShape());
    }
  }

  private static int side(long[] shape, int axis) {
    return shape.length == 4 && shape[axis] > 0 ? (int) shape[axis] : DEFAULT_SIZE;
  }

  /** The result is overwritten by the next call. */
  FloatBuffer encode(BufferedImage picture) throws OrtException {
    Graphics2D graphics = canvas.createGraphics();
    graphics.setRenderingHint(
        RenderingHints.KEY_INTERPOLATION, RenderingHints.VALUE_INTERPOLATION_BILINEAR);
    graphics.clearRect(0, 0, canvas.getWidth(), canvas.getHeight());
    graphics.drawImage(picture, 0, 0, canvas.getWidth(), canvas.getHeight(), null);
    graphics.dispose();

    IMAGE_NET.write(canvas, input, 0);
    session.run(Map.of(inputName, input), Map.of(outputName, output)).close();
    return embedding.asReadOnlyBuffer();
  }

  @Override
  public void close() throws OrtException {
    input.close();
    output.close();
    session.close();
  }

  public static void main(String[] arguments) throws IOException, OrtException {
    if (arguments.length < 2) {
      System.err.println("Usage: ImageEncoder MODEL PICTURE...");
      System.exit(2);
    }
    try (var encoder = new ImageEncoder(arguments[0])) {
      FloatBuffer first = null;
      for (int i = 1; i < arguments.length; i++) {
        BufferedImage picture = ImageIO.read(new File(arguments[i]));
        if (picture == null) {
          throw new IOException(arguments[i] + " is in no format that ImageIO reads");
        }
        FloatBuffer embedding = encoder.encode(picture);
        if (first == null) {
          first = FloatBuffer.allocate(embedding.limit()).put(embedding);
        }
        double cosine =
            dot(first, embedding) / Math.sqrt(dot(first, first) * dot(embedding, embedding));
        System.out.printf(Locale.ROOT, "%.4f %s%n", cosine, arguments[i]);
      }
    }
  }

  private static double dot(FloatBuffer a, FloatBuffer b) {
    double sum = 0;
    for (int i = 0; i < a.limit(); i++) {
      sum += a.get(i) * b.get(i);
    }
    return sum;
  }
}
