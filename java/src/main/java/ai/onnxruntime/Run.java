package ai.onnxruntime;

import ferrule.internal.Handle;
import ferrule.internal.Native;
import java.util.Map;
import java.util.Set;

/** The arguments of one run, checked and laid out for native code. Pinned outputs come first. */
final class Run {
  /** Tells native code that an output needs no new handle. */
  private static final long NOT_WANTED = -1;

  private final int[] inputPlaces;
  private final Handle[] inputHandles;
  private final int pinnedCount;
  private final String[] outputNames;
  private final int[] outputPlaces;
  private final Handle[] outputHandles;
  private final OnnxValue[] outputValues;

  Run(
      Signature modelInputs,
      Signature modelOutputs,
      Map<String, ? extends OnnxTensorLike> inputs,
      Set<String> requested,
      Map<String, ? extends OnnxValue> pinned)
      throws OrtException {
    inputPlaces = new int[inputs.size()];
    inputHandles = new Handle[inputPlaces.length];
    modelInputs.checkCount(inputPlaces.length);
    int next = 0;
    for (Map.Entry<String, ? extends OnnxTensorLike> input : inputs.entrySet()) {
      inputPlaces[next] = modelInputs.placeOf(input.getKey());
      inputHandles[next++] = required(input).memory.forReading();
    }

    pinnedCount = pinned.size();
    int count = pinnedCount + requested.size();
    modelOutputs.checkCount(count);
    outputNames = new String[count];
    outputPlaces = new int[count];
    outputHandles = new Handle[count];
    outputValues = new OnnxValue[count];
    next = 0;
    for (Map.Entry<String, ? extends OnnxValue> output : pinned.entrySet()) {
      outputNames[next] = output.getKey();
      outputPlaces[next] = modelOutputs.placeOf(output.getKey());
      outputValues[next] = required(output);
      outputHandles[next] = forWriting(outputValues[next]);
      next++;
    }
    for (String name : requested) {
      if (pinned.containsKey(name)) {
        throw new OrtException("The output " + name + " is both requested and pinned");
      }
      outputNames[next] = name;
      outputPlaces[next++] = modelOutputs.placeOf(name);
    }
  }

  private static <V> V required(Map.Entry<String, V> entry) {
    if (entry.getValue() == null) {
      throw new NullPointerException("The value for " + entry.getKey() + " is null");
    }
    return entry.getValue();
  }

  /** A sequence or a map is refused: a run could change its length, and so falsify its info. */
  private static Handle forWriting(OnnxValue value) throws OrtException {
    if (!(value instanceof OnnxTensorLike)) {
      throw new OrtException("Only a tensor can be a pinned output, found " + value);
    }
    return ((OnnxTensorLike) value).memory.forWriting();
  }

  OrtSession.Result on(Handle session, Handle options) throws OrtException {
    OrtSession.Result result = new OrtSession.Result(outputNames, outputValues, pinnedCount);
    long[] ids = new long[outputNames.length];
    for (int i = 0; i < pinnedCount; i++) {
      ids[i] = NOT_WANTED;
    }
    Native.run(session, options, inputPlaces, inputHandles, outputPlaces, outputHandles, ids);
    try {
      for (int i = 0; i < ids.length; i++) {
        if (i < pinnedCount) {
          ((OnnxTensorLike) outputValues[i]).memory.written();
        } else {
          outputValues[i] = Description.adopt(ids[i]);
        }
      }
    } catch (RuntimeException | Error e) {
      for (int i = pinnedCount; i < ids.length; i++) {
        Native.release(ids[i]);
      }
      throw e;
    }
    return result;
  }
}
