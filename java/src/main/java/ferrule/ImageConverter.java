package ferrule;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.TensorInfo;
import ferrule.internal.Library;
import ferrule.internal.Native;
import ferrule.internal.TensorAccess;
import java.awt.Transparency;
import java.awt.color.ColorSpace;
import java.awt.image.BufferedImage;
import java.awt.image.ComponentColorModel;
import java.awt.image.DataBuffer;
import java.util.Arrays;
import java.util.Objects;
import java.util.function.IntToDoubleFunction;

/**
 * Converts images to and from tensors of floats or of unsigned bytes. It is immutable, and any
 * number of threads may share one.
 *
 * <pre>{@code
 * ImageConverter imageNet = new ImageConverter()
 *     .withNormalization(new float[] {0.485f, 0.456f, 0.406f}, new float[] {0.229f, 0.224f, 0.225f});
 * try (OnnxTensor pixels = imageNet.toTensor(image)) { ... }
 * }</pre>
 *
 * <p>A sample is scaled so that black and white are the ends of the range. Then the mean is
 * subtracted, and the result is divided by the deviation. The way back undoes this, rounds and
 * clamps. Grey is BT.601 luma. Alpha that the target lacks is dropped, and alpha that the source
 * lacks is opaque.
 */
@NotOnAndroid
public final class ImageConverter {
  /** The order of a tensor's dimensions: batch, channels, height and width. */
  public enum Layout {
    BCHW,
    BHWC
  }

  /** A tensor's channels, in order. */
  public enum Channels {
    RGB("RGB"),
    BGR("BGR"),
    RGBA("RGBA"),
    BGRA("BGRA"),
    GREY("Y"),
    GREY_ALPHA("YA");

    private final String roles;

    Channels(String roles) {
      this.roles = roles;
    }
  }

  private final Layout layout;
  private final Channels channels;
  private final OnnxJavaType type;

  /** Black and white, or null for what suits the element type. */
  private final float[] range;

  private final float[] mean;
  private final float[] deviation;

  /** BCHW and RGB, as floats from 0 to 1. */
  public ImageConverter() {
    this(Layout.BCHW, Channels.RGB, OnnxJavaType.FLOAT, null, new float[] {0}, new float[] {1});
  }

  private ImageConverter(
      Layout layout,
      Channels channels,
      OnnxJavaType type,
      float[] range,
      float[] mean,
      float[] deviation) {
    Library.load();
    this.layout = Objects.requireNonNull(layout, "layout");
    this.channels = Objects.requireNonNull(channels, "channels");
    this.type = checkedType(type);
    this.range = range;
    this.mean = mean;
    this.deviation = deviation;
  }

  public ImageConverter withLayout(Layout layout) {
    return new ImageConverter(layout, channels, type, range, mean, deviation);
  }

  public ImageConverter withChannels(Channels channels) {
    return new ImageConverter(layout, channels, type, range, mean, deviation);
  }

  /** What {@link #toTensor} makes: FLOAT or UINT8. The other methods follow the tensor's type. */
  public ImageConverter withType(OnnxJavaType type) {
    return new ImageConverter(layout, channels, type, range, mean, deviation);
  }

  /** The values of black and white. Without it they are 0 and 1 for floats, 0 and 255 for bytes. */
  public ImageConverter withRange(float black, float white) {
    if (black == white || !Float.isFinite(black) || !Float.isFinite(white)) {
      throw new IllegalArgumentException(
          "Expected two different finite ends, found " + black + " and " + white);
    }
    return new ImageConverter(layout, channels, type, new float[] {black, white}, mean, deviation);
  }

  /** Each array has one number, or one for each of the tensor's channels, in the tensor's order. */
  public ImageConverter withNormalization(float[] mean, float[] deviation) {
    for (float value : deviation) {
      if (value == 0 || !Float.isFinite(value)) {
        throw new IllegalArgumentException(
            "Expected a finite deviation other than 0, found " + value);
      }
    }
    return new ImageConverter(layout, channels, type, range, mean.clone(), deviation.clone());
  }

  /** A new tensor that holds a batch of images of one size. */
  public OnnxTensor toTensor(BufferedImage... images) throws OrtException {
    if (images.length == 0) {
      throw new IllegalArgumentException("Expected at least one image");
    }
    OnnxTensor tensor =
        TensorAccess.get()
            .allocate(type, shape(images.length, images[0].getHeight(), images[0].getWidth()));
    try {
      for (int index = 0; index < images.length; index++) {
        write(images[index], tensor, index);
      }
      return tensor;
    } catch (OrtException | RuntimeException | Error e) {
      tensor.close();
      throw e;
    }
  }

  /** Puts an image at an index of the batch in a tensor that exists, such as one on a buffer. */
  public void write(BufferedImage image, OnnxTensor tensor, int index) throws OrtException {
    move(Pixels.of(image), tensor, index, image.getHeight(), image.getWidth(), true);
  }

  /** A new image, with 8 bits a sample, of what is at an index of the batch. */
  public BufferedImage toImage(OnnxTensor tensor, int index) throws OrtException {
    long[] shape = tensor.getInfo().getShape();
    int heightAxis = layout == Layout.BCHW ? 2 : 1;
    if (shape.length != 4
        || !Arrays.equals(shape, shape(shape[0], shape[heightAxis], shape[heightAxis + 1]))) {
      throw misfit("", shape);
    }
    int height = Math.toIntExact(shape[heightAxis]);
    int width = Math.toIntExact(shape[heightAxis + 1]);
    BufferedImage image = newImage(width, height);
    read(tensor, index, image);
    return image;
  }

  /** Fills an image that exists, of any type, with what is at an index of the batch. */
  public void read(OnnxTensor tensor, int index, BufferedImage image) throws OrtException {
    int width = image.getWidth();
    int height = image.getHeight();
    Pixels own = Pixels.inPlace(image);
    Pixels pixels = own != null ? own : Pixels.blank(width, height);
    move(pixels, tensor, index, height, width, false);
    if (own == null) {
      image.setRGB(0, 0, width, height, (int[]) pixels.array, 0, width);
    }
  }

  private BufferedImage newImage(int width, int height) {
    switch (channels) {
      case GREY:
        return new BufferedImage(width, height, BufferedImage.TYPE_BYTE_GRAY);
      case GREY_ALPHA:
        ColorSpace grey = ColorSpace.getInstance(ColorSpace.CS_GRAY);
        ComponentColorModel model =
            new ComponentColorModel(
                grey, true, false, Transparency.TRANSLUCENT, DataBuffer.TYPE_BYTE);
        return new BufferedImage(
            model, model.createCompatibleWritableRaster(width, height), false, null);
      case RGBA:
      case BGRA:
        return new BufferedImage(width, height, BufferedImage.TYPE_INT_ARGB);
      default:
        return new BufferedImage(width, height, BufferedImage.TYPE_INT_RGB);
    }
  }

  private long[] shape(long batch, long height, long width) {
    int count = channels.roles.length();
    return layout == Layout.BCHW
        ? new long[] {batch, count, height, width}
        : new long[] {batch, height, width, count};
  }

  private IllegalArgumentException misfit(String size, long[] found) {
    return new IllegalArgumentException(
        "Expected a "
            + layout
            + " tensor of "
            + channels
            + size
            + ", found the shape "
            + Arrays.toString(found));
  }

  private static OnnxJavaType checkedType(OnnxJavaType type) {
    if (type != OnnxJavaType.FLOAT && type != OnnxJavaType.UINT8) {
      throw new IllegalArgumentException("Expected FLOAT or UINT8, found " + type);
    }
    return type;
  }

  private void move(
      Pixels pixels, OnnxTensor tensor, int index, int height, int width, boolean isToTensor)
      throws OrtException {
    Samples samples = samplesOf(tensor.getInfo(), index, height, width);
    Scale ofImage = new Scale(channel -> 0, channel -> (1 << 8 * pixels.samples.sampleBytes) - 1);
    Scale ofTensor = scaleOf(tensor.getInfo().type);
    float[] matrix =
        isToTensor
            ? matrix(pixels.samples, ofImage, samples, ofTensor)
            : matrix(samples, ofTensor, pixels.samples, ofImage);
    TensorAccess.get()
        .use(
            tensor,
            isToTensor,
            handle ->
                Native.movePixels(
                    pixels.array,
                    pixels.samples.layout(),
                    handle,
                    samples.layout(),
                    isToTensor,
                    width,
                    height,
                    matrix));
  }

  private Samples samplesOf(TensorInfo info, int index, int height, int width) {
    long[] shape = info.getShape();
    if (shape.length == 0 || !Arrays.equals(shape, shape(shape[0], height, width))) {
      throw misfit(", " + height + " high and " + width + " wide", shape);
    }
    if (index < 0 || index >= shape[0]) {
      throw new IndexOutOfBoundsException(
          "Index " + index + " out of bounds for length " + shape[0]);
    }
    int size = checkedType(info.type).size;
    long count = channels.roles.length();
    long plane = (long) height * width;
    return layout == Layout.BCHW
        ? new Samples(size, channels.roles, index * count * plane, width, 1, plane)
        : new Samples(size, channels.roles, index * count * plane, width * count, count, 1);
  }

  private Scale scaleOf(OnnxJavaType elements) {
    double black = range != null ? range[0] : 0;
    double white = range != null ? range[1] : elements == OnnxJavaType.UINT8 ? 255 : 1;
    return new Scale(channel -> normalized(black, channel), channel -> normalized(white, channel));
  }

  private double normalized(double value, int channel) {
    return (value - numberFor(channel, mean)) / numberFor(channel, deviation);
  }

  private float numberFor(int channel, float[] numbers) {
    if (numbers.length != 1 && numbers.length != channels.roles.length()) {
      throw new IllegalArgumentException(
          "Expected one mean and deviation, or one for each channel of "
              + channels
              + ", found "
              + numbers.length);
    }
    return numbers[numbers.length == 1 ? 0 : channel];
  }

  /** For each channel of the target, a weight for each of the source's, and then a bias. */
  private static float[] matrix(Samples source, Scale from, Samples target, Scale to) {
    int inputs = source.roles.length();
    float[] matrix = new float[target.roles.length() * (inputs + 1)];
    for (int row = 0; row < target.roles.length(); row++) {
      char role = target.roles.charAt(row);
      boolean isOpaque = role == 'A' && source.roles.indexOf('A') < 0;
      double bias = (isOpaque ? to.white : to.black).applyAsDouble(row);
      for (int column = 0; column < inputs; column++) {
        double weight = source.share(column, role) * to.span(row) / from.span(column);
        matrix[row * (inputs + 1) + column] = (float) weight;
        bias -= weight * from.black.applyAsDouble(column);
      }
      matrix[row * (inputs + 1) + inputs] = (float) bias;
    }
    return matrix;
  }

  /** The stored values of black and white, by channel. */
  private static final class Scale {
    final IntToDoubleFunction black;
    final IntToDoubleFunction white;

    Scale(IntToDoubleFunction black, IntToDoubleFunction white) {
      this.black = black;
      this.white = white;
    }

    double span(int channel) {
      return white.applyAsDouble(channel) - black.applyAsDouble(channel);
    }
  }
}
