package ferrule.tests;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;

/** Small models, written as protobuf fields with the numbers of onnx.proto. */
final class Models {
  static final int FLOAT = 1;
  static final int UINT8 = 2;
  static final int INT32 = 6;
  static final int INT64 = 7;
  static final int STRING = 8;
  static final int BOOL = 9;

  private Models() {}

  /** y = x, for a TypeProto. */
  static byte[] identity(byte[] type) {
    return model(node("Identity", "x", "y"), input("x", type), output("y", type));
  }

  static byte[] cast(int from, int to) {
    return model(
        node("Cast", "x", "y", attribute("to", 2, field(3, to))),
        input("x", tensor(from, "n")),
        output("y", tensor(to, "n")));
  }

  /** sum = a + b and negative = -a, with metadata. */
  static byte[] arithmetic() {
    return join(
        model(
            node("Add", "a b", "sum"),
            node("Neg", "a", "negative"),
            field(10, "two results"),
            input("b", tensor(FLOAT, "", 3)),
            input("a", tensor(FLOAT, "batch", 3)),
            output("sum", tensor(FLOAT, "batch", 3)),
            output("negative", tensor(FLOAT, "batch", 3))),
        field(2, "the tests"),
        field(4, "org.example"),
        field(5, 7),
        field(6, "Grüße"),
        field(14, field(1, "labels"), field(2, "猫,dog")));
  }

  /** y = x * w, where the initializer w is [2]. Old releases of ONNX Runtime can load it. */
  static byte[] scale() {
    byte[] two = {0, 0, 0, 0x40};
    return model(
        13,
        node("Mul", "x w", "y"),
        field(5, field(1, 1), field(2, FLOAT), field(8, "w"), field(9, two)),
        input("x", tensor(FLOAT, "n")),
        output("y", tensor(FLOAT, "n")));
  }

  /** y = [x, x]. */
  static byte[] pair(int element) {
    return model(
        node("SequenceConstruct", "x x", "y"),
        input("x", tensor(element, "n")),
        output("y", sequence(tensor(element, "n"))));
  }

  /** A map for each row of x, from the labels 5 and 6, or "é" and "b". */
  static byte[] zipMap(int key) {
    byte[] labels =
        key == STRING
            ? attribute("classlabels_strings", 8, field(9, "é"), field(9, "b"))
            : attribute("classlabels_int64s", 7, field(8, 5), field(8, 6));
    return model(
        node("ZipMap", "x", "y", labels, field(7, "ai.onnx.ml")),
        input("x", tensor(FLOAT, "n", 2)),
        output("y", sequence(map(key, tensor(FLOAT)))));
  }

  /** Counts to x - 1, one turn of a Loop at a time. */
  static byte[] count() {
    return nestedLoops(1);
  }

  static byte[] nestedLoops(int depth) {
    return model(loop(depth, "y"), input("x", tensor(INT64)), output("y", tensor(INT64)));
  }

  private static byte[] loop(int depth, String output) {
    byte[] body =
        field(
            6,
            field(2, "body"),
            node("Identity", "more" + depth, "next" + depth),
            depth > 1 ? loop(depth - 1, "last" + depth) : node("Identity", "i1", "last1"),
            input("i" + depth, tensor(INT64)),
            input("more" + depth, tensor(BOOL)),
            input("previous" + depth, tensor(INT64)),
            output("next" + depth, tensor(BOOL)),
            output("last" + depth, tensor(INT64)));
    return node("Loop", "x  x", output, attribute("body", 5, body));
  }

  static byte[] unary(String operator, byte[] from, byte[] to) {
    return model(node(operator, "x", "y"), input("x", from), output("y", to));
  }

  static byte[] model(byte[]... graph) {
    return model(19, graph);
  }

  private static byte[] model(int opset, byte[]... graph) {
    return join(
        field(1, 7),
        field(8, field(1, ""), field(2, opset)),
        field(8, field(1, "ai.onnx.ml"), field(2, 2)),
        field(7, field(2, "graph"), join(graph)));
  }

  /** Inputs have a space between them. */
  static byte[] node(String operator, String inputs, String output, byte[]... more) {
    byte[] names = {};
    for (String name : inputs.split(" ")) {
      names = join(names, field(1, name));
    }
    return field(1, names, field(2, output), field(4, operator), join(more));
  }

  static byte[] input(String name, byte[] type) {
    return field(11, field(1, name), field(2, type));
  }

  static byte[] output(String name, byte[] type) {
    return field(12, field(1, name), field(2, type));
  }

  /** A dimension is a size, a name, or "" for neither. */
  static byte[] tensor(int element, Object... dimensions) {
    return field(1, field(1, element), shape(dimensions));
  }

  static byte[] unranked(int element) {
    return field(1, field(1, element));
  }

  static byte[] sparse(int element, Object... dimensions) {
    return field(8, field(1, element), shape(dimensions));
  }

  static byte[] sequence(byte[] item) {
    return field(4, field(1, item));
  }

  static byte[] map(int key, byte[] value) {
    return field(5, field(1, key), field(2, value));
  }

  static byte[] optional(byte[] content) {
    return field(9, field(1, content));
  }

  private static byte[] shape(Object... dimensions) {
    byte[] all = {};
    for (Object size : dimensions) {
      byte[] dimension =
          size instanceof Integer
              ? field(1, (Integer) size)
              : size.equals("") ? join() : field(2, (String) size);
      all = join(all, field(1, dimension));
    }
    return field(2, all);
  }

  private static byte[] attribute(String name, int type, byte[]... value) {
    return field(5, field(1, name), field(20, type), join(value));
  }

  private static byte[] field(int number, int value) {
    return join(varint(number << 3), varint(value));
  }

  private static byte[] field(int number, String text) {
    return field(number, text.getBytes(UTF_8));
  }

  private static byte[] field(int number, byte[]... parts) {
    byte[] content = join(parts);
    return join(varint(number << 3 | 2), varint(content.length), content);
  }

  private static byte[] varint(int value) {
    return value < 128
        ? new byte[] {(byte) value}
        : join(new byte[] {(byte) (value | 128)}, varint(value >> 7));
  }

  private static byte[] join(byte[]... parts) {
    var bytes = new ByteArrayOutputStream();
    for (byte[] part : parts) {
      bytes.writeBytes(part);
    }
    return bytes.toByteArray();
  }
}
