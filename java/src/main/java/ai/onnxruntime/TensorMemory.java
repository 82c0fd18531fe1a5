package ai.onnxruntime;

import ferrule.internal.Handle;
import ferrule.internal.Native;
import java.lang.reflect.Array;
import java.lang.reflect.Field;
import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * Where a tensor's elements are: in native memory, or in the caller's direct buffer.
 *
 * <p>Some direct buffers cannot be handed to the engine. One in a foreign byte order would be
 * misread, and one from a MemorySegment is freed when its arena closes, perhaps during a run. These
 * are mirrored: Java, which checks every access, copies them to native memory before each use, and
 * back after a write. The caller sees the same sharing, and an exception in place of a crash.
 */
final class TensorMemory {
  /** What messages call a value. */
  private static final String NAME = "OnnxValue";

  /** The JDK has no public way to tell that a buffer came from a segment. Null before Java 14. */
  private static final Field SEGMENT =
      Arrays.stream(Buffer.class.getDeclaredFields())
          .filter(field -> field.getName().equals("segment"))
          .findAny()
          .orElse(null);

  final Handle handle;
  final TensorInfo info;

  /** Whether the elements are a copy of what the caller passed. */
  final boolean isCopy;

  /** The caller's direct buffer, with the position that it had, or null. */
  private final Buffer shared;

  private final boolean isMirrored;
  private Buffer view;

  private TensorMemory(
      Handle handle, TensorInfo info, boolean isCopy, Buffer shared, boolean isMirrored) {
    this.handle = handle;
    this.info = info;
    this.isCopy = isCopy;
    this.shared = shared;
    this.isMirrored = isMirrored;
  }

  /** A tensor that is not made of a caller's numbers. */
  static TensorMemory of(Handle handle, TensorInfo info) {
    return new TensorMemory(handle, info, false, null, false);
  }

  /** Takes over the handle of a new value that owns its memory. */
  static Handle adopt(long id) {
    Handle handle = Handle.adopt(id, NAME);
    return handle.weigh(Native.footprint(handle));
  }

  static TensorMemory unfilled(TensorInfo info) throws OrtException {
    return copyOf(Native.newTensor(info.onnxType.number, info.shape), info);
  }

  /** Copies a flat array, from the given index on. */
  static TensorMemory ofArray(TensorInfo info, Object array, int first) throws OrtException {
    if (info.type == OnnxJavaType.STRING) {
      return of(adopt(Native.copyStrings(info.shape, (String[]) array)), info);
    }
    Object numbers = array instanceof boolean[] ? bytesOf((boolean[]) array) : array;
    return copyOf(Native.copyArray(info.onnxType.number, info.shape, numbers, first), info);
  }

  /** Takes what remains in the buffer, and leaves its position. */
  static TensorMemory ofBuffer(Buffer given, long[] shape, OnnxJavaType type) throws OrtException {
    if (type == OnnxJavaType.STRING || type == OnnxJavaType.UNKNOWN) {
      throw new IllegalStateException("Cannot create a " + type + " tensor from a buffer");
    }
    Buffer buffer = duplicate(given);
    BufferKind<?, ?> kind = BufferKind.of(buffer);
    if (kind.element != byte.class && kind.element != type.clazz) {
      throw new IllegalArgumentException("A buffer of " + kind.element + " cannot hold " + type);
    }
    TensorInfo info = TensorInfo.constructFromBuffer(buffer, shape, type);
    buffer.limit(buffer.position() + info.flatLength(type.size / kind.elementBytes));
    if (buffer.hasArray()) {
      return ofArray(info, buffer.array(), buffer.arrayOffset() + buffer.position());
    }
    if (!buffer.isDirect()) {
      Object array = Array.newInstance(kind.element, buffer.remaining());
      kind.copy(buffer, kind.wrap(array));
      return ofArray(info, array, 0);
    }
    if (!kind.hasNativeOrder(buffer) || (SEGMENT != null && !Native.isNull(SEGMENT, buffer))) {
      return new TensorMemory(unfilled(info).handle, info, false, buffer, true);
    }
    long id =
        Native.borrowBuffer(
            info.onnxType.number, info.shape, buffer, buffer.position(), kind.elementBytes);
    return new TensorMemory(Handle.adopt(id, NAME).keep(buffer), info, false, buffer, false);
  }

  private static TensorMemory copyOf(long id, TensorInfo info) {
    return new TensorMemory(adopt(id), info, true, null, false);
  }

  /** The JDK's duplicate forgets the order of a ByteBuffer. */
  private static Buffer duplicate(Buffer buffer) {
    return buffer instanceof ByteBuffer
        ? ((ByteBuffer) buffer).duplicate().order(((ByteBuffer) buffer).order())
        : BufferKind.of(buffer).duplicate(buffer);
  }

  private static byte[] bytesOf(boolean[] booleans) {
    byte[] bytes = new byte[booleans.length];
    for (int i = 0; i < bytes.length; i++) {
      bytes[i] = (byte) (booleans[i] ? 1 : 0);
    }
    return bytes;
  }

  /** The handle, for native code to read the current elements. */
  Handle forReading() {
    if (isMirrored) {
      mirror(true);
    }
    return handle;
  }

  /** The handle, for native code to write to. {@link #written} follows. */
  Handle forWriting() throws OrtException {
    // Its pages may be protected.
    if (shared != null && shared.isReadOnly()) {
      throw new OrtException("Cannot write to a tensor whose buffer is read-only");
    }
    return forReading();
  }

  void written() {
    if (isMirrored) {
      mirror(false);
    }
  }

  private void mirror(boolean isToNative) {
    Handle owner = Handle.adopt(Native.share(handle), NAME);
    try {
      BufferKind<?, ?> kind = BufferKind.of(shared);
      Buffer copy = kind.view(Native.view(owner));
      kind.copy(isToNative ? shared : copy, isToNative ? copy : shared);
    } finally {
      owner.close();
    }
  }

  /** A copy of the elements, in a flat array of their storage class or of bytes. */
  Object toArray(Class<?> element) {
    if (element == String.class) {
      return Native.readStrings(handle);
    }
    Handle source = forReading();
    Object array =
        Array.newInstance(
            element, info.flatLength(element == byte.class ? info.elementBytes() : 1));
    Native.readArray(source, array);
    return array;
  }

  /** A buffer on the elements, or null where there is none to give. */
  Buffer reference() {
    return shared != null ? duplicate(shared) : isCopy ? duplicate(view()) : null;
  }

  /** A buffer on the native memory. It has a handle of its own, so it outlives the tensor. */
  private synchronized Buffer view() {
    if (view == null) {
      Handle owner =
          Handle.adopt(Native.share(handle), NAME).weigh(info.flatLength(info.elementBytes()));
      ByteBuffer bytes = Native.view(owner);
      owner.lendTo(bytes);
      view = BufferKind.of(info.type.storage()).view(bytes);
    }
    return view;
  }
}
