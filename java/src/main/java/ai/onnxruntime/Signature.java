package ai.onnxruntime;

import ferrule.internal.Handle;
import ferrule.internal.Native;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;

/** The inputs of a model, or its outputs. */
final class Signature {
  private final String role;
  private final NodeInfo[] nodes;
  private final Map<String, Integer> places = new LinkedHashMap<>();

  Signature(Handle session, boolean ofOutputs) {
    String[] names = Native.names(session, ofOutputs);
    this.role = ofOutputs ? "output" : "input";
    this.nodes = new NodeInfo[names.length];
    for (int i = 0; i < names.length; i++) {
      long[] type = Native.describeDeclared(session, ofOutputs, i);
      nodes[i] =
          new NodeInfo(
              names[i], Description.info(type, Native.dimensionNames(session, ofOutputs, i)));
      places.putIfAbsent(names[i], i);
    }
  }

  int size() {
    return nodes.length;
  }

  /** For reading only. */
  Set<String> names() {
    return places.keySet();
  }

  Set<String> copyOfNames() {
    return new LinkedHashSet<>(names());
  }

  Map<String, NodeInfo> infos() {
    Map<String, NodeInfo> infos = new LinkedHashMap<>();
    places.forEach((name, place) -> infos.put(name, nodes[place]));
    return infos;
  }

  int placeOf(String name) throws OrtException {
    Integer place = places.get(name);
    if (place == null) {
      throw new OrtException("Unknown " + role + " name " + name + ", expected one of " + names());
    }
    return place;
  }

  void checkCount(int count) throws OrtException {
    if (count > size() || (count == 0 && size() > 0)) {
      throw new OrtException(
          "Unexpected number of " + role + "s, expected 1 to " + size() + ", found " + count);
    }
  }
}
