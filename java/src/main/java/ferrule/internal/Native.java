package ferrule.internal;

import ai.onnxruntime.OrtException;
import java.nio.Buffer;
import java.nio.ByteBuffer;

/**
 * The functions in src/main/cpp. A method that makes an object gives the number of its handle, for
 * {@link Handle#adopt}. Element types have ONNX's numbers. A closed handle causes an
 * IllegalStateException, a null a NullPointerException, and lack of memory an OutOfMemoryError.
 */
public final class Native {
  private Native() {}

  /** Native code reports every other failure by calling this. */
  private static void fail(int code, String message) throws OrtException {
    throw new OrtException(code, message);
  }

  static native String version();

  /** Does nothing the second time. */
  public static native void release(long id);

  // values.cpp

  /** A second handle to the same value. */
  public static native long share(Handle value);

  /** The tensor's own memory, which the result does not keep alive. */
  public static native ByteBuffer view(Handle tensor);

  public static native long newTensor(int type, long[] shape) throws OrtException;

  public static native long copyArray(int type, long[] shape, Object array, int first)
      throws OrtException;

  /** The unit is the size of the buffer's own elements. The caller keeps the buffer alive. */
  public static native long borrowBuffer(int type, long[] shape, Buffer buffer, int first, int unit)
      throws OrtException;

  public static native long copyStrings(long[] shape, String[] strings) throws OrtException;

  public static native void readArray(Handle tensor, Object array);

  public static native String[] readStrings(Handle tensor);

  public static native long[] describe(Handle value);

  /** About how many bytes a value takes. Only its creator may ask. */
  public static native long footprint(Handle value);

  /** A copy of a sequence's item, or of a map's keys (0) or values (1). */
  public static native long item(Handle container, int index) throws OrtException;

  /** The parts are dense tensors: the values, then the indices, CSR's inner before its outer. */
  public static native long newSparse(int format, long[] shape, Handle[] parts) throws OrtException;

  public static native long sparsePart(Handle sparse, int index);

  /** Whether a field of reference type is null in the object, whatever module it belongs to. */
  public static native boolean isNull(Object field, Object object);

  // sessions.cpp

  public static native long newEnvironment(
      int logLevel, String name, int threads, boolean denormalsAsZero);

  public static native int apiVersion();

  /** A copy of the original, or the defaults for null. */
  public static native long newSessionOptions(Handle original);

  public static native void setOptimizationLevel(Handle options, int level) throws OrtException;

  public static native void setThreads(Handle options, int threads) throws OrtException;

  public static native void useEnvironmentThreads(Handle options) throws OrtException;

  public static native void setOptimizedModelPath(Handle options, String path) throws OrtException;

  public static native void setLogId(Handle options, String id) throws OrtException;

  public static native void setSessionLogLevel(Handle options, int level) throws OrtException;

  public static native void enableProfiling(Handle options, String prefix) throws OrtException;

  public static native void disableProfiling(Handle options) throws OrtException;

  public static native void setDimension(Handle options, String name, long size)
      throws OrtException;

  public static native void addSessionEntry(Handle options, String key, String value)
      throws OrtException;

  public static native void addInitializer(Handle options, String name, Handle tensor)
      throws OrtException;

  public static native void addExternalInitializer(Handle options, String name, Handle tensor)
      throws OrtException;

  public static native long newRunOptions();

  public static native void setRunLogLevel(Handle options, int level) throws OrtException;

  public static native long loadAdapterFile(String path) throws OrtException;

  public static native long loadAdapterBytes(Handle bytes) throws OrtException;

  public static native void addAdapter(Handle options, Handle adapter) throws OrtException;

  public static native void setRunTag(Handle options, String tag) throws OrtException;

  public static native void terminate(Handle options) throws OrtException;

  public static native void resume(Handle options) throws OrtException;

  public static native void addRunEntry(Handle options, String key, String value)
      throws OrtException;

  public static native long loadFile(Handle environment, String path, Handle options)
      throws OrtException;

  public static native long loadBytes(Handle environment, Handle tensor, Handle options)
      throws OrtException;

  public static native String[] names(Handle session, boolean ofOutputs);

  public static native long[] describeDeclared(Handle session, boolean ofOutputs, int index);

  public static native String[] dimensionNames(Handle session, boolean ofOutputs, int index);

  /**
   * The producer, the graph's name and description, the model's domain, description and version,
   * and then keys and values by turns.
   */
  public static native String[] metadata(Handle session);

  public static native long profilingStart(Handle session);

  public static native String endProfiling(Handle session) throws OrtException;

  /**
   * Inputs and outputs go by their place in the model. The options, and an output that is not
   * pinned, may be null. Each 0 in the long[] {@code ids} becomes a handle to that output.
   */
  public static native void run(
      Handle session,
      Handle options,
      int[] inputs,
      Handle[] values,
      int[] outputs,
      Handle[] pinned,
      Object ids)
      throws OrtException;

  // providers.cpp

  public static native void registerOperatorLibrary(Handle options, String path)
      throws OrtException;

  public static native void registerOperatorFunction(Handle options, String name)
      throws OrtException;

  public static native void registerProviderLibrary(Handle environment, String name, String path)
      throws OrtException;

  public static native void unregisterProviderLibrary(Handle environment, String name)
      throws OrtException;

  public static native String[] describeDevices();

  /** The settings are keys and values in turn. */
  public static native void addProvider(Handle options, long[] devices, String[] settings)
      throws OrtException;

  public static native int compatibility(long[] devices, String info) throws OrtException;

  /** An empty path is none, and the model's bytes may be null. */
  public static native void compile(
      Handle environment,
      Handle options,
      String path,
      Handle model,
      String output,
      String dataFile,
      long threshold,
      boolean embeds,
      int flags)
      throws OrtException;

  // images.cpp

  /**
   * The matrix has a row for each channel of the target: a weight for each of the source, and a
   * bias.
   */
  public static native void movePixels(
      Object array,
      long[] arrayLayout,
      Handle tensor,
      long[] tensorLayout,
      boolean isToTensor,
      int width,
      int height,
      float[] matrix)
      throws OrtException;

  // wrap.cpp

  public static native void wrap(
      String model, String destination, String[] pre, String[] post, String input, String output)
      throws OrtException;
}
