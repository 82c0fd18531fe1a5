package ai.onnxruntime;

import ai.onnxruntime.platform.Fp16Conversions;
import ferrule.internal.TensorAccess;
import java.lang.reflect.Array;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.Objects;
import java.util.Optional;

/**
 * A dense tensor.
 *
 * <p>One made from a direct buffer shares it, from its position on: refill the buffer between runs,
 * and read a pinned output from it. Arrays and heap buffers are copied. The {@code get...Buffer}
 * methods copy too, and give null for a tensor of another type.
 */
public class OnnxTensor extends OnnxTensorLike {
  /** Found by {@link TensorAccess#get}. */
  private static final TensorAccess ACCESS =
      new TensorAccess() {
        @Override
        public OnnxTensor allocate(OnnxJavaType type, long[] shape) throws OrtException {
          return new OnnxTensor(TensorMemory.unfilled(new TensorInfo(type, shape)));
        }

        @Override
        public void use(OnnxTensor tensor, boolean writes, Use use) throws OrtException {
          use.accept(writes ? tensor.memory.forWriting() : tensor.memory.forReading());
          if (writes) {
            tensor.memory.written();
          }
        }
      };

  OnnxTensor(TensorMemory memory) {
    super(memory);
  }

  /** Copies a boxed primitive, a String, or nested arrays of primitives or strings. */
  public static OnnxTensor createTensor(OrtEnvironment env, Object data) throws OrtException {
    Objects.requireNonNull(env, "env");
    TensorInfo info = NestedArrays.describe(data);
    return new OnnxTensor(TensorMemory.ofArray(info, NestedArrays.flatten(data, info), 0));
  }

  public static OnnxTensor createTensor(OrtEnvironment env, String[] data, long[] shape)
      throws OrtException {
    Objects.requireNonNull(env, "env");
    return new OnnxTensor(
        TensorMemory.ofArray(new TensorInfo(OnnxJavaType.STRING, shape), data, 0));
  }

  public static OnnxTensor createTensor(OrtEnvironment env, FloatBuffer data, long[] shape)
      throws OrtException {
    return ofBuffer(env, data, shape, OnnxJavaType.FLOAT);
  }

  public static OnnxTensor createTensor(OrtEnvironment env, DoubleBuffer data, long[] shape)
      throws OrtException {
    return ofBuffer(env, data, shape, OnnxJavaType.DOUBLE);
  }

  public static OnnxTensor createTensor(OrtEnvironment env, ByteBuffer data, long[] shape)
      throws OrtException {
    return ofBuffer(env, data, shape, OnnxJavaType.INT8);
  }

  /** Takes the bytes as elements of any type, in the machine's byte order. */
  public static OnnxTensor createTensor(
      OrtEnvironment env, ByteBuffer data, long[] shape, OnnxJavaType type) throws OrtException {
    return ofBuffer(env, data, shape, type);
  }

  public static OnnxTensor createTensor(OrtEnvironment env, ShortBuffer data, long[] shape)
      throws OrtException {
    return ofBuffer(env, data, shape, OnnxJavaType.INT16);
  }

  /** Takes the shorts as INT16, or as the bits of FLOAT16 or BFLOAT16. */
  public static OnnxTensor createTensor(
      OrtEnvironment env, ShortBuffer data, long[] shape, OnnxJavaType type) throws OrtException {
    return ofBuffer(env, data, shape, type);
  }

  public static OnnxTensor createTensor(OrtEnvironment env, IntBuffer data, long[] shape)
      throws OrtException {
    return ofBuffer(env, data, shape, OnnxJavaType.INT32);
  }

  public static OnnxTensor createTensor(OrtEnvironment env, LongBuffer data, long[] shape)
      throws OrtException {
    return ofBuffer(env, data, shape, OnnxJavaType.INT64);
  }

  private static OnnxTensor ofBuffer(
      OrtEnvironment env, Buffer data, long[] shape, OnnxJavaType type) throws OrtException {
    Objects.requireNonNull(env, "env");
    return new OnnxTensor(TensorMemory.ofBuffer(data, shape, type));
  }

  /** Whether the tensor holds a copy of the numbers that it was made from. */
  public boolean ownsBuffer() {
    return memory.isCopy;
  }

  /**
   * A buffer on the tensor's own elements, which keeps them alive even after a close. It is empty
   * for strings, and for an output that was not pinned.
   */
  public Optional<Buffer> getBufferRef() {
    return Optional.ofNullable(memory.reference());
  }

  @Override
  public OnnxValueType getType() {
    return OnnxValueType.ONNX_TYPE_TENSOR;
  }

  /** Nested arrays, or a boxed scalar. The 16-bit floats come as floats. */
  @Override
  public Object getValue() throws OrtException {
    checkClosed();
    info.checkFitsArrays();
    Object flat = elements();
    if (info.isScalar()) {
      return Array.get(flat, 0);
    }
    return info.shape.length == 1 ? flat : NestedArrays.nest(flat, info.shape);
  }

  private Object elements() {
    if (info.type.isHalf()) {
      float[] floats = new float[info.flatLength(1)];
      getFloatBuffer().get(floats);
      return floats;
    }
    Object stored = memory.toArray(info.type.storage());
    if (info.type != OnnxJavaType.BOOL) {
      return stored;
    }
    byte[] bytes = (byte[]) stored;
    boolean[] booleans = new boolean[bytes.length];
    for (int i = 0; i < bytes.length; i++) {
      booleans[i] = bytes[i] != 0;
    }
    return booleans;
  }

  /** The bytes of any type but strings, in the machine's order. */
  public ByteBuffer getByteBuffer() {
    checkClosed();
    if (info.type == OnnxJavaType.STRING) {
      return null;
    }
    return ByteBuffer.wrap((byte[]) memory.toArray(byte.class)).order(ByteOrder.nativeOrder());
  }

  /** Floats, or 16-bit floats that are widened. */
  public FloatBuffer getFloatBuffer() {
    switch (info.type) {
      case FLOAT16:
        return Fp16Conversions.convertFp16BufferToFloatBuffer(getShortBuffer());
      case BFLOAT16:
        return Fp16Conversions.convertBf16BufferToFloatBuffer(getShortBuffer());
      default:
        return (FloatBuffer) copyIfOf(float.class);
    }
  }

  public DoubleBuffer getDoubleBuffer() {
    return (DoubleBuffer) copyIfOf(double.class);
  }

  /** Shorts, or the bits of 16-bit floats. */
  public ShortBuffer getShortBuffer() {
    return (ShortBuffer) copyIfOf(short.class);
  }

  public IntBuffer getIntBuffer() {
    return (IntBuffer) copyIfOf(int.class);
  }

  public LongBuffer getLongBuffer() {
    return (LongBuffer) copyIfOf(long.class);
  }

  Buffer copyIfOf(Class<?> element) {
    checkClosed();
    return info.type.storage() == element
        ? BufferKind.of(element).wrap(memory.toArray(element))
        : null;
  }

  @Override
  public void close() {
    memory.handle.close();
  }

  @Override
  public String toString() {
    return "OnnxTensor(info=" + info + ",closed=" + isClosed() + ")";
  }
}
