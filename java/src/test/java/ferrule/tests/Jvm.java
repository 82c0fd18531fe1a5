package ferrule.tests;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.regex.Pattern;
import java.util.stream.Collectors;

/** Runs a program in a JVM of its own, with the jars that a test chooses. */
final class Jvm {
  /** The jar that is shipped, not Maven's folder of classes. */
  static final String FERRULE = realPath(System.getProperty("ferrule.jar"));

  static final String NEW_ORT = realPath(System.getProperty("ort.new.jar"));
  static final String OLD_ORT = realPath(System.getProperty("ort.old.jar"));

  private static final Pattern JNI_WARNING =
      Pattern.compile(
          "(WARNING|FATAL ERROR) in native method|WARNING: JNI|Warning: Calling other JNI");

  private Jvm() {}

  /** As the JVM names a jar. */
  private static String realPath(String path) {
    try {
      return Path.of(path).toRealPath().toString();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Silero VAD, where `make test` or `make demo` has fetched it. */
  static String silero() {
    String path = System.getProperty("silero", "../build/silero/silero_vad/data/silero_vad.onnx");
    // Where models are required, a missing one fails to load.
    boolean isRequired = !System.getenv().getOrDefault("FERRULE_REQUIRE_MODELS", "").isEmpty();
    assumeTrue(isRequired || new File(path).exists(), path + " is missing");
    return path;
  }

  /** The tests' classes and libraries, without ferrule. */
  static String testClassPath() {
    return Arrays.stream(System.getProperty("java.class.path").split(File.pathSeparator))
        .filter(entry -> !Path.of(entry).endsWith("classes"))
        .collect(Collectors.joining(File.pathSeparator));
  }

  /** The lines that it prints. It must succeed, and ferrule's JNI must draw no warning. */
  static List<String> run(List<String> jars, String... arguments) throws Exception {
    var command = new ArrayList<String>();
    command.add(Path.of(System.getProperty("java.home"), "bin", "java").toString());
    command.addAll(
        List.of(
            "-XX:TieredStopAtLevel=1", "-XX:+DisplayVMOutputToStderr", "-Djava.awt.headless=true"));
    if (jars.isEmpty() || jars.get(0).equals(FERRULE)) {
      command.add("-Xcheck:jni");
    }
    var classPath = new ArrayList<>(jars);
    classPath.add(testClassPath());
    command.addAll(List.of("-cp", String.join(File.pathSeparator, classPath)));
    command.addAll(List.of(arguments));

    Path out = Files.createTempFile("out", null);
    Path err = Files.createTempFile("err", null);
    var builder =
        new ProcessBuilder(command).redirectOutput(out.toFile()).redirectError(err.toFile());
    // ONNX Runtime, and the tokenizer that langchain4j uses, otherwise report to their makers.
    builder.environment().put("ORT_DISABLE_TELEMETRY", "1");
    builder.environment().put("OPT_OUT_TRACKING", "true");
    builder.environment().put("DJL_OFFLINE", "true");
    Process process = builder.start();
    try {
      assertTrue(process.waitFor(30, TimeUnit.MINUTES), "it hangs");
      String errors = new String(Files.readAllBytes(err), UTF_8);
      assertEquals(0, process.exitValue(), errors + Files.readString(out));
      assertFalse(JNI_WARNING.matcher(errors).find(), errors);
      return Files.readAllLines(out);
    } finally {
      process.destroyForcibly();
      Files.delete(out);
      Files.delete(err);
    }
  }
}
