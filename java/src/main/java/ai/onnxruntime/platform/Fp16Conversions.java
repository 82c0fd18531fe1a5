package ai.onnxruntime.platform;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.nio.ShortBuffer;

/**
 * Between floats and the bits of float16 and bfloat16. Narrowing rounds to nearest, with ties to
 * even. The methods on buffers convert what remains into a new direct buffer, and move no position.
 */
public final class Fp16Conversions {
  private static final int SIGN = 0x8000;
  private static final int FP16_INFINITY = 0x7c00;
  private static final int FP16_QUIET = 0x200;
  private static final int BF16_QUIET = 0x40;

  /** How many more bits of fraction a float has than a float16. */
  private static final int EXTRA_BITS = 13;

  /** The difference between the biases of the two exponents. */
  private static final int EXTRA_BIAS = 127 - 15;

  private Fp16Conversions() {}

  public static float fp16ToFloat(short input) {
    int magnitude = input & ~SIGN & 0xffff;
    int shifted = magnitude << EXTRA_BITS;
    // Scaling corrects the exponent, and normalises a subnormal number on the way.
    int bits =
        magnitude >= FP16_INFINITY
            ? shifted | 0x7f800000
            : Float.floatToRawIntBits(Float.intBitsToFloat(shifted) * 0x1p112f);
    return Float.intBitsToFloat((input & SIGN) << 16 | bits);
  }

  public static short floatToFp16(float input) {
    int bits = Float.floatToRawIntBits(input);
    float size = Math.abs(input);
    int magnitude;
    if (Float.isNaN(input)) {
      magnitude = FP16_INFINITY | FP16_QUIET;
    } else if (size < 0x1p-14f) {
      magnitude = (int) Math.rint(size * 0x1p24);
    } else {
      int rebiased = Float.floatToRawIntBits(size) - (EXTRA_BIAS << 23);
      magnitude = Math.min(roundedShift(rebiased, EXTRA_BITS), FP16_INFINITY);
    }
    return (short) (bits >>> 16 & SIGN | magnitude);
  }

  /** The same as {@link #fp16ToFloat}. */
  public static float mlasFp16ToFloat(short input) {
    return fp16ToFloat(input);
  }

  /** The same as {@link #floatToFp16}. */
  public static short mlasFloatToFp16(float input) {
    return floatToFp16(input);
  }

  public static float bf16ToFloat(short input) {
    return Float.intBitsToFloat(input << 16);
  }

  public static short floatToBf16(float input) {
    int bits = Float.floatToRawIntBits(input);
    return (short) (Float.isNaN(input) ? bits >>> 16 | BF16_QUIET : roundedShift(bits, 16));
  }

  private static int roundedShift(int bits, int shift) {
    return (bits + (1 << shift - 1) - 1 + (bits >>> shift & 1)) >>> shift;
  }

  public static ShortBuffer convertFloatBufferToFp16Buffer(FloatBuffer buf) {
    return narrow(buf, false);
  }

  public static ShortBuffer convertFloatBufferToBf16Buffer(FloatBuffer buf) {
    return narrow(buf, true);
  }

  public static FloatBuffer convertFp16BufferToFloatBuffer(ShortBuffer buf) {
    return widen(buf, false);
  }

  public static FloatBuffer convertBf16BufferToFloatBuffer(ShortBuffer buf) {
    return widen(buf, true);
  }

  private static ShortBuffer narrow(FloatBuffer floats, boolean isBf16) {
    ShortBuffer halves = allocate(floats.remaining(), Short.BYTES).asShortBuffer();
    for (int i = 0; i < halves.limit(); i++) {
      float value = floats.get(floats.position() + i);
      halves.put(i, isBf16 ? floatToBf16(value) : floatToFp16(value));
    }
    return halves;
  }

  private static FloatBuffer widen(ShortBuffer halves, boolean isBf16) {
    FloatBuffer floats = allocate(halves.remaining(), Float.BYTES).asFloatBuffer();
    for (int i = 0; i < floats.limit(); i++) {
      short bits = halves.get(halves.position() + i);
      floats.put(i, isBf16 ? bf16ToFloat(bits) : fp16ToFloat(bits));
    }
    return floats;
  }

  private static ByteBuffer allocate(int count, int size) {
    return ByteBuffer.allocateDirect(Math.multiplyExact(count, size))
        .order(ByteOrder.nativeOrder());
  }
}
