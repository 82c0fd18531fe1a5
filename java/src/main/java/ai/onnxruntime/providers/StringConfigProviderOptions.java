package ai.onnxruntime.providers;

import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtProvider;
import ai.onnxruntime.OrtProviderOptions;

/** No instance can be made, so these methods are here only for programs to link. */
abstract class StringConfigProviderOptions extends OrtProviderOptions {
  StringConfigProviderOptions(OrtProvider provider) throws OrtException {
    super(loadLibraryAndCreate(provider, () -> 0));
  }

  public void add(String key, String value) throws OrtException {
    throw new UnsupportedOperationException();
  }

  public void parseOptionsString(String input) throws OrtException {
    throw new UnsupportedOperationException();
  }

  public String getOptionsString() {
    throw new UnsupportedOperationException();
  }

  @Override
  public String toString() {
    return getClass().getSimpleName();
  }

  @Override
  protected void applyToNative() {}

  @Override
  protected void close(long apiHandle, long nativeHandle) {}
}
