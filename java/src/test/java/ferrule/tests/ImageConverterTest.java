package ferrule.tests;

import static ferrule.tests.Transcript.ENV;
import static ferrule.tests.Transcript.tensor;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ferrule.ImageConverter;
import ferrule.ImageConverter.Channels;
import ferrule.ImageConverter.Layout;
import java.awt.color.ColorSpace;
import java.awt.image.BufferedImage;
import java.awt.image.DataBuffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import javax.imageio.ImageTypeSpecifier;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.MethodSource;

class ImageConverterTest {
  private static final ImageConverter PLAIN = new ImageConverter();

  /** Every standard type, and those that ImageIO makes of PNG files. */
  static List<ImageTypeSpecifier> types() {
    var types = new ArrayList<ImageTypeSpecifier>();
    for (int type = BufferedImage.TYPE_INT_RGB; type <= BufferedImage.TYPE_BYTE_INDEXED; type++) {
      types.add(ImageTypeSpecifier.createFromBufferedImageType(type));
    }
    ColorSpace rgb = ColorSpace.getInstance(ColorSpace.CS_sRGB);
    types.add(ImageTypeSpecifier.createGrayscale(8, DataBuffer.TYPE_BYTE, false, false));
    types.add(
        ImageTypeSpecifier.createInterleaved(
            rgb, new int[] {0, 1, 2, 3}, DataBuffer.TYPE_USHORT, true, false));
    types.add(
        ImageTypeSpecifier.createBanded(
            rgb, new int[] {0, 1, 2}, new int[3], DataBuffer.TYPE_BYTE, false, false));
    return types;
  }

  private static BufferedImage noise(BufferedImage image) {
    var random = new Random(1);
    for (int y = 0; y < image.getHeight(); y++) {
      for (int x = 0; x < image.getWidth(); x++) {
        image.setRGB(x, y, random.nextInt());
      }
    }
    return image;
  }

  /** From 0 to 1, by the slow and obvious way. */
  private static double sample(BufferedImage image, int x, int y, char role) {
    if (role == 'Y') {
      return 0.299 * sample(image, x, y, 'R')
          + 0.587 * sample(image, x, y, 'G')
          + 0.114 * sample(image, x, y, 'B');
    }
    var model = image.getColorModel();
    boolean isGrey = model.getColorSpace().getType() == ColorSpace.TYPE_GRAY;
    if ((isGrey || model.getComponentSize(0) == 16) && (role != 'A' || model.hasAlpha())) {
      int band = !isGrey ? "RGBA".indexOf(role) : role == 'A' ? 1 : 0;
      return image.getRaster().getSample(x, y, band) / ((1 << model.getComponentSize(band)) - 1.0);
    }
    return (image.getRGB(x, y) >>> 8 * "BGRA".indexOf(role) & 255) / 255.0;
  }

  private static String roles(Channels channels) {
    return channels.name().replace("GREY", "Y").replace("_ALPHA", "A");
  }

  @ParameterizedTest
  @MethodSource("types")
  void eachTypeGivesItsSamplesInEachFormat(ImageTypeSpecifier type) throws Exception {
    BufferedImage whole = noise(type.createBufferedImage(45, 9));
    for (BufferedImage image :
        List.of(whole, whole.getSubimage(1, 1, 44, 8).getSubimage(2, 3, 42, 5))) {
      for (Channels channels : Channels.values()) {
        for (Layout layout : Layout.values()) {
          check(image, channels, layout);
        }
      }
    }
  }

  private static void check(BufferedImage image, Channels channels, Layout layout)
      throws Exception {
    ImageConverter converter = PLAIN.withChannels(channels).withLayout(layout);
    String roles = roles(channels);
    int width = image.getWidth();
    int area = width * image.getHeight();
    try (OnnxTensor floats = converter.toTensor(image);
        OnnxTensor bytes = converter.withType(OnnxJavaType.UINT8).toTensor(image)) {
      FloatBuffer foundFloats = floats.getFloatBuffer();
      ByteBuffer foundBytes = bytes.getByteBuffer();
      assertEquals(area * roles.length(), foundFloats.limit());
      for (int i = 0; i < foundFloats.limit(); i++) {
        int pixel = layout == Layout.BCHW ? i % area : i / roles.length();
        char role = roles.charAt(layout == Layout.BCHW ? i / area : i % roles.length());
        double expected = sample(image, pixel % width, pixel / width, role);
        assertEquals(expected, foundFloats.get(i), 1e-6);
        assertEquals(expected * 255, foundBytes.get(i) & 255, 0.501);
      }
    }
  }

  @ParameterizedTest
  @MethodSource("types")
  void eachTypeIsFilledWithinItsBounds(ImageTypeSpecifier type) throws Exception {
    BufferedImage source = noise(type.createBufferedImage(41, 3));
    BufferedImage whole = type.createBufferedImage(45, 5);
    int blank = whole.getRGB(0, 0);
    ImageConverter converter = PLAIN.withChannels(Channels.RGBA);
    converter.read(converter.toTensor(source), 0, whole.getSubimage(2, 1, 41, 3));
    for (int y = 0; y < 5; y++) {
      for (int x = 0; x < 45; x++) {
        boolean isInside = x >= 2 && x < 43 && y >= 1 && y < 4;
        assertEquals(isInside ? source.getRGB(x - 2, y - 1) : blank, whole.getRGB(x, y));
      }
    }
  }

  @Test
  void rowsMayBeOfAnyLength() throws Exception {
    for (int width : new int[] {1, 1024, 2500}) {
      for (Layout layout : Layout.values()) {
        check(
            noise(new BufferedImage(width, 2, BufferedImage.TYPE_3BYTE_BGR)), Channels.RGB, layout);
      }
    }
  }

  @ParameterizedTest
  @EnumSource(Channels.class)
  void theWayBackIsExact(Channels channels) throws Exception {
    BufferedImage source = noise(new BufferedImage(37, 5, BufferedImage.TYPE_INT_ARGB));
    for (Layout layout : Layout.values()) {
      ImageConverter floats = PLAIN.withChannels(channels).withLayout(layout);
      ImageConverter bytes = floats.withType(OnnxJavaType.UINT8);
      ImageConverter scaled =
          floats.withRange(-1, 1).withNormalization(new float[] {0.4f}, new float[] {0.2f});
      OnnxTensor expected = bytes.toTensor(source);
      BufferedImage image = bytes.toImage(expected, 0);
      for (ImageConverter converter : List.of(floats, bytes, scaled)) {
        BufferedImage back = converter.toImage(converter.toTensor(source, image), 1);
        assertEquals(expected.getByteBuffer(), bytes.toTensor(back).getByteBuffer());
      }
    }
  }

  @Test
  void meanAndDeviationFollowTheRangeAndTheTensorsOrder() throws Exception {
    var image = new BufferedImage(1, 1, BufferedImage.TYPE_INT_RGB);
    image.setRGB(0, 0, 0x0a141e);
    ImageConverter converter =
        PLAIN
            .withChannels(Channels.BGR)
            .withRange(0, 255)
            .withNormalization(new float[] {10, 5, 0}, new float[] {2, 3, 5});
    assertArrayEquals(
        new float[] {10, 5, 2}, converter.toTensor(image).getFloatBuffer().array(), 1e-5f);
  }

  @Test
  void valuesAreRoundedAndClamped() throws Exception {
    float[] row = {-1, 0.4f, 0.6f, 254.4f, 300, Float.NaN, Float.POSITIVE_INFINITY};
    BufferedImage image =
        PLAIN
            .withChannels(Channels.GREY)
            .withRange(0, 255)
            .toImage(tensor(new float[][][][] {{{row}}}), 0);
    assertArrayEquals(
        new int[] {0, 0, 1, 254, 255, 0, 255},
        image.getRaster().getPixels(0, 0, 7, 1, (int[]) null));
  }

  @Test
  void anImageIsWrittenIntoItsPlaceInACallersBuffer() throws Exception {
    var white = new BufferedImage(1, 1, BufferedImage.TYPE_BYTE_GRAY);
    white.setRGB(0, 0, -1);
    for (ByteOrder order : List.of(ByteOrder.BIG_ENDIAN, ByteOrder.LITTLE_ENDIAN)) {
      FloatBuffer buffer =
          ByteBuffer.allocateDirect(25).position(1).slice().order(order).asFloatBuffer().put(0, 5);
      PLAIN.write(white, OnnxTensor.createTensor(ENV, buffer, new long[] {2, 3, 1, 1}), 1);
      assertEquals(FloatBuffer.wrap(new float[] {5, 0, 0, 1, 1, 1}), buffer);
    }
  }

  @Test
  void misfitsAreRefused() throws Exception {
    var image = new BufferedImage(2, 1, BufferedImage.TYPE_INT_RGB);
    OnnxTensor tensor = PLAIN.toTensor(image);
    assertThrows(IllegalArgumentException.class, PLAIN::toTensor);
    assertThrows(
        IllegalArgumentException.class, () -> PLAIN.toTensor(image, image.getSubimage(0, 0, 1, 1)));
    assertThrows(
        IllegalArgumentException.class, () -> PLAIN.withLayout(Layout.BHWC).toImage(tensor, 0));
    assertThrows(
        IllegalArgumentException.class, () -> PLAIN.toImage(tensor(new int[1][3][1][1]), 0));
    assertThrows(
        IllegalArgumentException.class,
        () -> PLAIN.withNormalization(new float[2], new float[] {1}).toTensor(image));
    assertThrows(
        IllegalArgumentException.class, () -> PLAIN.withNormalization(new float[1], new float[1]));
    assertThrows(IllegalArgumentException.class, () -> PLAIN.withRange(1, 1));
    assertThrows(IndexOutOfBoundsException.class, () -> PLAIN.toImage(tensor, 1));
    tensor.close();
    assertThrows(IllegalStateException.class, () -> PLAIN.write(image, tensor, 0));
  }
}
