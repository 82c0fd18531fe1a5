package ferrule;

import java.awt.color.ColorSpace;
import java.awt.image.BufferedImage;
import java.awt.image.ColorModel;
import java.awt.image.ComponentColorModel;
import java.awt.image.ComponentSampleModel;
import java.awt.image.DataBuffer;
import java.awt.image.DataBufferByte;
import java.awt.image.DataBufferInt;
import java.awt.image.DataBufferUShort;
import java.awt.image.DirectColorModel;
import java.awt.image.Raster;
import java.awt.image.SinglePixelPackedSampleModel;
import java.nio.ByteOrder;
import java.util.Arrays;

/** An image's own array, with the places of its samples. */
@NotOnAndroid
final class Pixels {
  final Object array;
  final Samples samples;

  private Pixels(Object array, Samples samples) {
    this.array = array;
    this.samples = samples;
  }

  /**
   * Takes grey as it is stored, where getRGB would brighten it. Palettes, premultiplied alpha and
   * other unusual layouts go through getRGB into a copy.
   */
  static Pixels of(BufferedImage image) {
    Pixels pixels = inPlace(image);
    if (pixels != null) {
      return pixels;
    }
    int width = image.getWidth();
    Pixels plain = blank(width, image.getHeight());
    image.getRGB(0, 0, width, image.getHeight(), (int[]) plain.array, 0, width);
    return plain;
  }

  /** In the form that getRGB gives and setRGB takes. */
  static Pixels blank(int width, int height) {
    return inPlace(new BufferedImage(width, height, BufferedImage.TYPE_INT_ARGB));
  }

  /** Null unless a pixel is up to four adjacent samples of 8 or 16 bits. */
  static Pixels inPlace(BufferedImage image) {
    ColorModel model = image.getColorModel();
    Raster raster = image.getRaster();
    boolean isGrey = model.getColorSpace().getType() == ColorSpace.TYPE_GRAY;
    if (model.isAlphaPremultiplied() || !(isGrey || model.getColorSpace().isCS_sRGB())) {
      return null;
    }
    String bands = (isGrey ? "Y" : "RGB") + (model.hasAlpha() ? "A" : "");
    // A sub-image shares its parent's array.
    int x = -raster.getSampleModelTranslateX();
    int y = -raster.getSampleModelTranslateY();
    if (model instanceof DirectColorModel
        && raster.getSampleModel() instanceof SinglePixelPackedSampleModel) {
      return packed(
          raster.getDataBuffer(),
          (SinglePixelPackedSampleModel) raster.getSampleModel(),
          bands,
          x,
          y);
    }
    int bits = DataBuffer.getDataTypeSize(model.getTransferType());
    if (model instanceof ComponentColorModel
        && raster.getSampleModel() instanceof ComponentSampleModel
        && Arrays.stream(model.getComponentSize()).allMatch(size -> size == bits)) {
      return interleaved(
          raster.getDataBuffer(), (ComponentSampleModel) raster.getSampleModel(), bands, x, y);
    }
    return null;
  }

  private static Pixels packed(
      DataBuffer data, SinglePixelPackedSampleModel model, String bands, int x, int y) {
    if (!(data instanceof DataBufferInt)) {
      return null;
    }
    char[] roles = "XXXX".toCharArray();
    for (int band = 0; band < bands.length(); band++) {
      int place = model.getBitOffsets()[band] / Byte.SIZE;
      if (model.getBitMasks()[band] != 0xff << place * Byte.SIZE) {
        return null;
      }
      roles[ByteOrder.nativeOrder() == ByteOrder.LITTLE_ENDIAN ? place : 3 - place] =
          bands.charAt(band);
    }
    long first = data.getOffset() + model.getOffset(x, y);
    Samples samples =
        new Samples(1, new String(roles), 4 * first, 4L * model.getScanlineStride(), 4, 1);
    return new Pixels(((DataBufferInt) data).getData(), samples);
  }

  private static Pixels interleaved(
      DataBuffer data, ComponentSampleModel model, String bands, int x, int y) {
    int[] places = model.getBandOffsets();
    int step = model.getPixelStride();
    boolean isBytes = data instanceof DataBufferByte;
    if (!(isBytes || data instanceof DataBufferUShort)
        || data.getNumBanks() != 1
        || step != bands.length()
        || Arrays.stream(places).filter(place -> place >= 0 && place < step).distinct().count()
            != step) {
      return null;
    }
    char[] roles = new char[step];
    for (int band = 0; band < step; band++) {
      roles[places[band]] = bands.charAt(band);
    }
    long first = data.getOffset() + model.getOffset(x, y) - places[0];
    Samples samples =
        new Samples(isBytes ? 1 : 2, new String(roles), first, model.getScanlineStride(), step, 1);
    return new Pixels(
        isBytes ? ((DataBufferByte) data).getData() : ((DataBufferUShort) data).getData(), samples);
  }
}
