package ai.onnxruntime.providers;

import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtProvider;
import ai.onnxruntime.OrtProviderOptions;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.Objects;
import java.util.stream.Collectors;

/** Settings as text. A session checks them when it is made. */
abstract class StringConfigProviderOptions extends OrtProviderOptions {
  private final Map<String, String> settings = new LinkedHashMap<>();

  StringConfigProviderOptions(OrtProvider provider) throws OrtException {
    super(loadLibraryAndCreate(provider, () -> 0));
  }

  public void add(String key, String value) throws OrtException {
    synchronized (this) {
      checkClosed();
      settings.put(Objects.requireNonNull(key, "key"), Objects.requireNonNull(value, "value"));
    }
  }

  /** Takes what {@link #getOptionsString} gives. */
  public void parseOptionsString(String input) throws OrtException {
    for (String entry : input.split(";")) {
      String[] pair = entry.split("=");
      if (pair.length == 2 && !pair[0].isEmpty()) {
        add(pair[0], pair[1]);
      } else if (!entry.isEmpty()) {
        throw new IllegalArgumentException("Expected key=value, found '" + entry + "'");
      }
    }
  }

  public String getOptionsString() {
    synchronized (this) {
      checkClosed();
      return settings.entrySet().stream()
          .map(entry -> entry.getKey() + "=" + entry.getValue() + ";")
          .collect(Collectors.joining());
    }
  }

  @Override
  public String toString() {
    return getClass().getSimpleName() + "(" + (isClosed() ? "closed" : getOptionsString()) + ")";
  }

  @Override
  protected void applyToNative() {}

  @Override
  protected void close(long apiHandle, long nativeHandle) {}
}
