package ferrule.tests;

import static java.nio.charset.StandardCharsets.UTF_8;

import ai.onnxruntime.OnnxSparseTensor;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OnnxTensorLike;
import ai.onnxruntime.OnnxValue;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.io.PrintStream;
import java.lang.reflect.Array;
import java.nio.Buffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.Callable;

/**
 * A program that prints what the API does, a case a line. The same class files run on ONNX
 * Runtime's jar and on ferrule's. Messages follow a tab, and are not compared.
 */
final class Transcript {
  static final OrtEnvironment ENV = OrtEnvironment.getEnvironment();
  private static final PrintStream OUT = new PrintStream(System.out, true, UTF_8);

  interface Action {
    void run() throws Exception;
  }

  private Transcript() {}

  public static void main(String[] arguments) throws Exception {
    ValueCases.print();
    SessionCases.print();
  }

  static void show(String name, Callable<Object> result) {
    String text;
    try {
      text = text(result.call());
    } catch (OrtException e) {
      text = "OrtException " + e.getCode() + "\t" + e.getMessage();
    } catch (Exception e) {
      text = e.getClass().getName() + "\t" + e.getMessage();
    }
    OUT.println(name + ": " + text.replace('\n', ' '));
  }

  static void attempt(String name, Action action) {
    show(
        name,
        () -> {
          action.run();
          return "done";
        });
  }

  static List<Object> all(Object... results) {
    return Arrays.asList(results);
  }

  private static String text(Object value) throws Exception {
    var parts = new ArrayList<String>();
    if (value instanceof OnnxValue) {
      var onnx = (OnnxValue) value;
      String form = value instanceof OnnxSparseTensor ? "sparse" : value.toString();
      return text(all(form, onnx.getType(), onnx.getInfo(), onnx.getValue()));
    } else if (value instanceof OnnxSparseTensor.SparseTensor) {
      var sparse = (OnnxSparseTensor.SparseTensor<?>) value;
      return text(
          all(
              all(sparse.getSparsityType(), sparse.getType(), sparse.getIndicesType()),
              all(sparse.getDenseShape(), sparse.getNumNonZeroElements()),
              all(sparse.getValuesShape(), sparse.getValues()),
              all(sparse.getIndicesShape(), sparse.getIndices())));
    } else if (value instanceof Buffer) {
      var buffer = (Buffer) value;
      Object content = buffer.hasArray() ? buffer.array() : "";
      return text(all(buffer.isDirect(), buffer.position(), buffer.limit(), content));
    } else if (value instanceof Optional) {
      return text(((Optional<?>) value).orElse(null));
    } else if (value instanceof Map) {
      return text(((Map<?, ?>) value).entrySet());
    } else if (value instanceof Map.Entry) {
      return ((Map.Entry<?, ?>) value).getKey() + "=" + text(((Map.Entry<?, ?>) value).getValue());
    } else if (value instanceof Iterable) {
      for (Object item : (Iterable<?>) value) {
        parts.add(text(item));
      }
      return parts.toString();
    } else if (value != null && value.getClass().isArray()) {
      for (int i = 0; i < Array.getLength(value); i++) {
        parts.add(text(Array.get(value, i)));
      }
      return value.getClass().getSimpleName() + parts;
    }
    return value instanceof Number ? value.getClass().getSimpleName() + " " + value : "" + value;
  }

  static OnnxTensor tensor(Object data) throws OrtException {
    return OnnxTensor.createTensor(ENV, data);
  }

  static OrtSession.Result run(byte[] model, OnnxTensorLike x) throws OrtException {
    try (OrtSession session = ENV.createSession(model)) {
      return session.run(Map.of("x", x));
    }
  }
}
