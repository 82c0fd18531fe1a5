package ai.onnxruntime;

/** The base of the settings of providers other than the CPU. */
public abstract class OrtProviderOptions implements AutoCloseable {
  /** Makes a provider's native settings. */
  @FunctionalInterface
  public interface OrtProviderSupplier {
    long create() throws OrtException;
  }

  protected final long nativeHandle;
  protected boolean closed;

  protected OrtProviderOptions(long nativeHandle) {
    this.nativeHandle = nativeHandle;
  }

  /** Always 0: the jar has no table of C functions to hand out. */
  protected static long getApiHandle() {
    return 0;
  }

  /** Throws unless the provider has a device here. */
  protected static long loadLibraryAndCreate(OrtProvider provider, OrtProviderSupplier supplier)
      throws OrtException {
    if (OrtEpDevice.first(provider) == null) {
      throw provider.absence();
    }
    return supplier.create();
  }

  public abstract OrtProvider getProvider();

  protected abstract void applyToNative() throws OrtException;

  protected abstract void close(long apiHandle, long nativeHandle);

  public synchronized boolean isClosed() {
    return closed;
  }

  protected void checkClosed() {
    if (isClosed()) {
      throw new IllegalStateException("Trying to use a closed OrtProviderOptions");
    }
  }

  @Override
  public synchronized void close() {
    if (!closed) {
      closed = true;
      close(getApiHandle(), nativeHandle);
    }
  }
}
