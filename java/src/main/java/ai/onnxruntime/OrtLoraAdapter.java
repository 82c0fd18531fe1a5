package ai.onnxruntime;

import ferrule.internal.Handle;
import ferrule.internal.Library;
import ferrule.internal.Native;
import java.nio.ByteBuffer;

/**
 * Named tensors that a run takes as further inputs. It holds copies, and options that use it keep
 * them after it is closed.
 */
public final class OrtLoraAdapter implements AutoCloseable {
  final Handle handle;

  private OrtLoraAdapter(long id) {
    handle = Handle.adopt(id, "OrtLoraAdapter");
  }

  public static OrtLoraAdapter create(byte[] loraArray) throws OrtException {
    return create(ByteBuffer.wrap(loraArray));
  }

  /** Reads what remains in the buffer. */
  public static OrtLoraAdapter create(ByteBuffer loraBuffer) throws OrtException {
    Library.load();
    long[] shape = {loraBuffer.remaining()};
    OrtEnvironment environment = OrtEnvironment.getEnvironment();
    try (OnnxTensor bytes = OnnxTensor.createTensor(environment, loraBuffer, shape)) {
      OrtLoraAdapter adapter =
          new OrtLoraAdapter(Native.loadAdapterBytes(bytes.memory.forReading()));
      adapter.handle.weigh(shape[0]);
      return adapter;
    }
  }

  public static OrtLoraAdapter create(String adapterPath) throws OrtException {
    Library.load();
    return new OrtLoraAdapter(Native.loadAdapterFile(adapterPath));
  }

  @Override
  public void close() {
    handle.close();
  }
}
