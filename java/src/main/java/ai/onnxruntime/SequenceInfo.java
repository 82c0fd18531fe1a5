package ai.onnxruntime;

/** The type of a sequence, which holds tensors or maps. */
public class SequenceInfo implements ValueInfo {
  public final boolean sequenceOfMaps;

  /** The element type of the tensors; {@link OnnxJavaType#UNKNOWN} for maps. */
  public final OnnxJavaType sequenceType;

  /** The type of the first map; null for tensors. */
  public final MapInfo mapInfo;

  /** The number of items, or -1 in a model's declaration. */
  public final int length;

  SequenceInfo(int length, ValueInfo item) {
    this.length = length;
    this.sequenceOfMaps = item instanceof MapInfo;
    this.mapInfo = sequenceOfMaps ? (MapInfo) item : null;
    this.sequenceType = Description.elementType(item);
  }

  public boolean isSequenceOfMaps() {
    return sequenceOfMaps;
  }

  @Override
  public String toString() {
    return String.format(
        "SequenceInfo(length=%s,type=%s)",
        length < 0 ? "UNKNOWN" : length, sequenceOfMaps ? mapInfo : sequenceType);
  }
}
