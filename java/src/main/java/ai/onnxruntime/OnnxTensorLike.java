package ai.onnxruntime;

/** A dense or a sparse tensor: what a model can be given. */
public abstract class OnnxTensorLike implements OnnxValue {
  /** A number that names the native value. It is not an address. */
  protected final long nativeHandle;

  protected final TensorInfo info;

  final TensorMemory memory;

  OnnxTensorLike(TensorMemory memory) {
    this.nativeHandle = memory.handle.id();
    this.info = memory.info;
    this.memory = memory;
  }

  @Override
  public TensorInfo getInfo() {
    return info;
  }

  @Override
  public boolean isClosed() {
    return memory.handle.isClosed();
  }

  protected void checkClosed() {
    memory.handle.checkOpen();
  }
}
