package ai.onnxruntime;

import java.util.EnumSet;

/** An enum whose constants stand for bits. */
public interface OrtFlags {
  int getValue();

  static <E extends Enum<E> & OrtFlags> int aggregateToInt(EnumSet<E> set) {
    int bits = 0;
    for (OrtFlags flag : set) {
      bits |= flag.getValue();
    }
    return bits;
  }
}
