package ai.onnxruntime;

/** The type of a map. */
public class MapInfo implements ValueInfo {
  /** The number of entries, or -1 in a model's declaration. */
  public final int size;

  public final OnnxJavaType keyType;
  public final OnnxJavaType valueType;

  MapInfo(int size, OnnxJavaType keyType, OnnxJavaType valueType) {
    this.size = size;
    this.keyType = keyType;
    this.valueType = valueType;
  }

  @Override
  public String toString() {
    return String.format(
        "MapInfo(size=%s,keyType=%s,valueType=%s)",
        size < 0 ? "UNKNOWN" : size, keyType, valueType);
  }
}
