package ai.onnxruntime;

import ferrule.internal.Handle;
import ferrule.internal.Native;
import java.lang.reflect.Array;
import java.util.HashMap;
import java.util.Map;

/** A map from longs or strings, which a model gave. */
public class OnnxMap implements OnnxValue {
  /** What a map's values can be. */
  public enum OnnxMapValueType {
    INVALID(OnnxJavaType.UNKNOWN),
    STRING(OnnxJavaType.STRING),
    LONG(OnnxJavaType.INT64),
    FLOAT(OnnxJavaType.FLOAT),
    DOUBLE(OnnxJavaType.DOUBLE);

    private final OnnxJavaType javaType;

    OnnxMapValueType(OnnxJavaType javaType) {
      this.javaType = javaType;
    }

    public static OnnxMapValueType mapFromInt(int value) {
      return Enums.find(INVALID, type -> type.ordinal() == value);
    }

    public static OnnxMapValueType mapFromOnnxJavaType(OnnxJavaType type) {
      return Enums.find(INVALID, candidate -> candidate.javaType == type);
    }
  }

  private final Handle handle;
  private final MapInfo info;

  OnnxMap(Handle handle, MapInfo info) {
    this.handle = handle;
    this.info = info;
  }

  public int size() {
    return info.size;
  }

  @Override
  public OnnxValueType getType() {
    return OnnxValueType.ONNX_TYPE_MAP;
  }

  @Override
  public Map<? extends Object, ? extends Object> getValue() throws OrtException {
    Object keys = column(0);
    Object values = column(1);
    // The least capacity that needs no growth, which also gives ONNX Runtime's order of iteration.
    Map<Object, Object> map = new HashMap<>((int) (size() / 0.75 + 1));
    for (int i = 0; i < size(); i++) {
      map.put(Array.get(keys, i), Array.get(values, i));
    }
    return map;
  }

  private Object column(int index) throws OrtException {
    try (OnnxValue column = Description.adopt(Native.item(handle, index))) {
      return column.getValue();
    }
  }

  @Override
  public MapInfo getInfo() {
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
    return "ONNXMap(size=" + size() + ",info=" + info + ")";
  }
}
