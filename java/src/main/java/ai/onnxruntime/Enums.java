package ai.onnxruntime;

import java.util.function.Predicate;

final class Enums {
  private Enums() {}

  /** The first constant that matches, or the fallback. */
  static <E extends Enum<E>> E find(E fallback, Predicate<E> matches) {
    for (E constant : fallback.getDeclaringClass().getEnumConstants()) {
      if (matches.test(constant)) {
        return constant;
      }
    }
    return fallback;
  }
}
