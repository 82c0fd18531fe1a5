package ferrule.tests;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtLoraAdapter;
import ai.onnxruntime.OrtSession;
import ferrule.ImageConverter;
import ferrule.ModelWrapper;
import java.io.File;
import java.io.IOException;
import java.lang.ref.WeakReference;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

class ClassPathTest {
  private static final String ANSWER = "[x] 6.0";

  /** Keeps to what old releases of ONNX Runtime have too. */
  public static class Client implements Callable<String> {
    @Override
    public String call() throws Exception {
      OrtEnvironment env = OrtEnvironment.getEnvironment();
      try (OrtSession session = env.createSession(Models.scale());
          OnnxTensor x = OnnxTensor.createTensor(env, new float[] {3});
          OrtSession.Result result = session.run(Map.of("x", x))) {
        return session.getInputInfo().keySet() + " " + ((float[]) result.get(0).getValue())[0];
      }
    }

    public static void main(String[] arguments) {
      List<Callable<?>> uses =
          List.of(
              new Client(),
              new Client(),
              () -> new ImageConverter().getClass().getName(),
              () -> {
                new ModelWrapper()
                    .withPost("softmax")
                    .wrap(Path.of("missing"), Path.of("unwritten"));
                return null;
              },
              () -> OrtLoraAdapter.create("missing"));
      for (Callable<?> use : uses) {
        try {
          System.out.println(use.call());
        } catch (Exception | LinkageError e) {
          System.out.println(e);
        }
      }
    }
  }

  static List<String> ortJars() {
    return List.of(Jvm.OLD_ORT, Jvm.NEW_ORT);
  }

  @ParameterizedTest
  @MethodSource("ortJars")
  void ferruleWorksInFrontOfOnnxRuntime(String ort) throws Exception {
    List<String> lines = Jvm.run(List.of(Jvm.FERRULE, ort), Client.class.getName());
    assertEquals(List.of(ANSWER, ANSWER, "ferrule.ImageConverter"), lines.subList(0, 3));
    assertTrue(lines.get(3).contains("ORT_NO_SUCHFILE"), lines.get(3));
    assertTrue(lines.get(4).contains("ORT_NO_SUCHFILE"), lines.get(4));
  }

  @ParameterizedTest
  @MethodSource("ortJars")
  void behindOnnxRuntimeFerrulesClassesNameBothJars(String ort) throws Exception {
    List<String> lines = Jvm.run(List.of(ort, Jvm.FERRULE), Client.class.getName());
    assertEquals(List.of(ANSWER, ANSWER), lines.subList(0, 2));
    // The old jar has no OrtLoraAdapter, so ferrule's shows through.
    for (String line : lines.subList(2, ort.equals(Jvm.OLD_ORT) ? 5 : 4)) {
      assertTrue(line.contains(ort) && line.contains(Jvm.FERRULE), line);
    }
  }

  @Test
  void aForeignLibraryIsRefusedEachTime() throws Exception {
    String library =
        Path.of(System.getProperty("java.home"), "lib", System.mapLibraryName("j2pkcs11"))
            .toString();
    for (String line :
        Jvm.run(List.of(Jvm.FERRULE), "-Dferrule.native.path=" + library, Client.class.getName())) {
      assertTrue(line.startsWith("java.lang.UnsatisfiedLinkError") && line.contains(library), line);
    }
  }

  @Test
  void theLibraryRefusesClassesOfAnotherRelease(@TempDir Path folder) throws Exception {
    String name = "ferrule/internal/Library.class";
    String version = System.getProperty("ferrule.version");
    String other = version.replaceAll("\\d", "9");
    try (var original = ClassLoader.getSystemResourceAsStream(name)) {
      Files.createDirectories(folder.resolve(name).getParent());
      Files.writeString(
          folder.resolve(name),
          new String(original.readAllBytes(), ISO_8859_1).replace(version, other),
          ISO_8859_1);
    }
    String line = Jvm.run(List.of(folder.toString(), Jvm.FERRULE), Client.class.getName()).get(0);
    assertTrue(
        line.contains("classes are of ferrule " + other + ", but the library is of " + version),
        line);
  }

  @Test
  void twoClassLoadersEachGetALibraryAndCanBeCollected() throws Exception {
    URLClassLoader first = newLoader();
    try (URLClassLoader second = newLoader()) {
      assertEquals(List.of(ANSWER, ANSWER), List.of(call(first), call(second)));
      var collected = new WeakReference<>(first);
      first.close();
      first = null;
      LifetimeTest.collectUntil(() -> collected.get() == null);
      assertNull(collected.get());
      assertEquals(ANSWER, call(second));
      assertEquals(ANSWER, new Client().call());
    }
  }

  private static URLClassLoader newLoader() throws IOException {
    var urls = new ArrayList<URL>();
    for (String entry :
        (Jvm.FERRULE + File.pathSeparator + Jvm.testClassPath()).split(File.pathSeparator)) {
      urls.add(Path.of(entry).toUri().toURL());
    }
    return new URLClassLoader(urls.toArray(URL[]::new), ClassLoader.getPlatformClassLoader());
  }

  private static Object call(ClassLoader loader) throws Exception {
    return ((Callable<?>) loader.loadClass(Client.class.getName()).getConstructor().newInstance())
        .call();
  }
}
