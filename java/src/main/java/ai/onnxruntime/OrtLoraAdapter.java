package ai.onnxruntime;

import ai.onnxruntime.OrtException.OrtErrorCode;
import ferrule.internal.Library;
import java.nio.ByteBuffer;

/** ferrule does not read ONNX Runtime's adapter files, so each {@code create} throws. */
public final class OrtLoraAdapter implements AutoCloseable {
  private OrtLoraAdapter() {}

  public static OrtLoraAdapter create(byte[] loraArray) throws OrtException {
    throw absence();
  }

  public static OrtLoraAdapter create(ByteBuffer loraBuffer) throws OrtException {
    throw absence();
  }

  public static OrtLoraAdapter create(String adapterPath) throws OrtException {
    throw absence();
  }

  static OrtException absence() {
    Library.load();
    return new OrtException(OrtErrorCode.ORT_NOT_IMPLEMENTED, "ferrule has no LoRA adapters");
  }

  @Override
  public void close() {}
}
