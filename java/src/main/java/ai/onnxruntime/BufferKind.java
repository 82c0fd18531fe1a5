package ai.onnxruntime;

import java.nio.Buffer;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.Arrays;
import java.util.List;
import java.util.function.BiConsumer;
import java.util.function.Function;
import java.util.function.UnaryOperator;

/** What the classes of buffer can all do, but share no method for. */
final class BufferKind<B extends Buffer, A> {
  private static final List<BufferKind<?, ?>> ALL =
      Arrays.asList(
          new BufferKind<>(
              FloatBuffer.class,
              float[].class,
              FloatBuffer::wrap,
              ByteBuffer::asFloatBuffer,
              FloatBuffer::duplicate,
              FloatBuffer::put,
              FloatBuffer::order),
          new BufferKind<>(
              LongBuffer.class,
              long[].class,
              LongBuffer::wrap,
              ByteBuffer::asLongBuffer,
              LongBuffer::duplicate,
              LongBuffer::put,
              LongBuffer::order),
          // Bytes are taken as they are, whatever order the buffer claims.
          new BufferKind<>(
              ByteBuffer.class,
              byte[].class,
              ByteBuffer::wrap,
              bytes -> bytes,
              ByteBuffer::duplicate,
              ByteBuffer::put,
              bytes -> ByteOrder.nativeOrder()),
          new BufferKind<>(
              IntBuffer.class,
              int[].class,
              IntBuffer::wrap,
              ByteBuffer::asIntBuffer,
              IntBuffer::duplicate,
              IntBuffer::put,
              IntBuffer::order),
          new BufferKind<>(
              ShortBuffer.class,
              short[].class,
              ShortBuffer::wrap,
              ByteBuffer::asShortBuffer,
              ShortBuffer::duplicate,
              ShortBuffer::put,
              ShortBuffer::order),
          new BufferKind<>(
              DoubleBuffer.class,
              double[].class,
              DoubleBuffer::wrap,
              ByteBuffer::asDoubleBuffer,
              DoubleBuffer::duplicate,
              DoubleBuffer::put,
              DoubleBuffer::order));

  final Class<?> element;
  final int elementBytes;
  private final Class<B> bufferClass;
  private final Class<A> arrayClass;
  private final Function<A, B> wrap;
  private final Function<ByteBuffer, B> view;
  private final UnaryOperator<B> duplicate;
  private final BiConsumer<B, B> put;
  private final Function<B, ByteOrder> order;

  private BufferKind(
      Class<B> bufferClass,
      Class<A> arrayClass,
      Function<A, B> wrap,
      Function<ByteBuffer, B> view,
      UnaryOperator<B> duplicate,
      BiConsumer<B, B> put,
      Function<B, ByteOrder> order) {
    this.element = arrayClass.getComponentType();
    this.elementBytes = OnnxJavaType.mapFromClass(element).size;
    this.bufferClass = bufferClass;
    this.arrayClass = arrayClass;
    this.wrap = wrap;
    this.view = view;
    this.duplicate = duplicate;
    this.put = put;
    this.order = order;
  }

  static BufferKind<?, ?> of(Buffer buffer) {
    for (BufferKind<?, ?> kind : ALL) {
      if (kind.bufferClass.isInstance(buffer)) {
        return kind;
      }
    }
    throw new IllegalArgumentException("Expected a buffer of numbers, found " + buffer.getClass());
  }

  static BufferKind<?, ?> of(Class<?> element) {
    for (BufferKind<?, ?> kind : ALL) {
      if (kind.element == element) {
        return kind;
      }
    }
    throw new IllegalStateException("There are no buffers of " + element.getSimpleName());
  }

  B wrap(Object array) {
    return wrap.apply(arrayClass.cast(array));
  }

  B view(ByteBuffer bytes) {
    return view.apply(bytes.order(ByteOrder.nativeOrder()));
  }

  B duplicate(Buffer buffer) {
    return duplicate.apply(bufferClass.cast(buffer));
  }

  boolean hasNativeOrder(Buffer buffer) {
    return order.apply(bufferClass.cast(buffer)) == ByteOrder.nativeOrder();
  }

  /** Copies what remains, and moves neither position. */
  void copy(Buffer from, Buffer to) {
    put.accept(duplicate(to), duplicate(from));
  }
}
