package ferrule.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtEpDevice;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ai.onnxruntime.extensions.OrtxPackage;
import java.io.File;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** Custom operators and providers, from the libraries that the C++ tests build. */
class LibrariesTest {
  private static final String FILES = System.getProperty("ferrule.test.files");

  private static void print(OrtSession session, Object x) throws OrtException {
    try (var input = OnnxTensor.createTensor(OrtEnvironment.getEnvironment(), x);
        var result = session.run(Map.of("x", input))) {
      System.out.println(Arrays.deepToString((Object[]) result.get(0).getValue()));
    }
  }

  static final class Operators {
    public static void main(String[] arguments) throws Exception {
      var env = OrtEnvironment.getEnvironment();
      var options = new OrtSession.SessionOptions();
      options.registerCustomOpLibrary(arguments[0] + "/libtest_operators.so");
      options.registerCustomOpLibrary(OrtxPackage.getLibraryPath());
      String models = arguments[0] + "/models/";
      print(env.createSession(models + "custom.onnx", options), new float[][] {{1, 2, 3}});
      print(env.createSession(models + "custom_strings.onnx", options), new String[] {"ab", ""});
      print(env.createSession(models + "clip.onnx", options), new String[] {"The cat!"});
    }
  }

  static final class Provider {
    public static void main(String[] arguments) throws Exception {
      var env = OrtEnvironment.getEnvironment();
      env.registerExecutionProviderLibrary("test", arguments[0] + "/libtest_plugin.so");
      OrtEpDevice device = env.getEpDevices().get(1);
      System.out.println(device.getEpName() + " " + device.getEpOptions());
      for (String stage : List.of("compile", "none")) {
        var options = new OrtSession.SessionOptions();
        options.addExecutionProvider(List.of(device), Map.of("fail", stage));
        try (OrtSession session = env.createSession(arguments[0] + "/models/split.onnx", options)) {
          env.unregisterExecutionProviderLibrary("test");
          print(session, new float[][] {{1, 2, 3}});
        } catch (OrtException e) {
          System.out.println(e.getCode());
        }
      }
    }
  }

  @BeforeAll
  static void needTheLibraries() {
    assumeTrue(
        new File(FILES, "libtest_plugin.so").exists(),
        "`make conda-tools test` builds the libraries");
  }

  @Test
  void customOperatorsAndExtensionsGiveOnnxRuntimesResults() throws Exception {
    // The extensions' own JNI is not under test.
    String[] command = {"-XX:-CheckJNICalls", Operators.class.getName(), FILES};
    List<String> ours = Jvm.run(List.of(Jvm.FERRULE), command);
    assertEquals(List.of("[[17.0, 26.0, 33.0]]", "[AB, ]", "[[516, 513, 515, 256, 517]]"), ours);
    assertEquals(Jvm.run(List.of(Jvm.NEW_ORT), command), ours);
  }

  @Test
  void aProviderRuns() throws Exception {
    assertEquals(
        List.of("TestExecutionProvider {mode=kernels}", "ORT_EP_FAIL", "[[-9.0, -25.0, -49.0]]"),
        Jvm.run(List.of(Jvm.FERRULE), Provider.class.getName(), FILES));
  }
}
