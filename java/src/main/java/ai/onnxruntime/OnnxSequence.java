package ai.onnxruntime;

import ferrule.internal.Handle;
import ferrule.internal.Native;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** A sequence of tensors or of maps, which a model gave. */
public class OnnxSequence implements OnnxValue {
  private final Handle handle;
  private final SequenceInfo info;

  OnnxSequence(Handle handle, SequenceInfo info) {
    this.handle = handle;
    this.info = info;
  }

  @Override
  public OnnxValueType getType() {
    return OnnxValueType.ONNX_TYPE_SEQUENCE;
  }

  /** Copies of the items. They outlive the sequence, and are the caller's to close. */
  @Override
  public List<? extends OnnxValue> getValue() throws OrtException {
    checkClosed();
    List<OnnxValue> items = new ArrayList<>(info.length);
    List<OnnxValue> result = Collections.unmodifiableList(items);
    try {
      while (items.size() < info.length) {
        items.add(Description.adopt(Native.item(handle, items.size())));
      }
    } catch (OrtException | RuntimeException | Error e) {
      OnnxValue.close(items);
      throw e;
    }
    return result;
  }

  @Override
  public SequenceInfo getInfo() {
    return info;
  }

  @Override
  public boolean isClosed() {
    return handle.isClosed();
  }

  protected void checkClosed() {
    handle.checkOpen();
  }

  @Override
  public void close() {
    handle.close();
  }

  @Override
  public String toString() {
    return "OnnxSequence(info=" + info + ")";
  }
}
