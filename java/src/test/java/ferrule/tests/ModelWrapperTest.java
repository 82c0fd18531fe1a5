package ferrule.tests;

import static ferrule.tests.Transcript.ENV;
import static ferrule.tests.Transcript.tensor;
import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import ai.onnxruntime.OnnxJavaType;
import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import ferrule.ModelWrapper;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ModelWrapperTest {
  @TempDir Path folder;

  @Test
  void stepsGoOnTheInputAndTheOutputThatAreNamed() throws Exception {
    Path model = Files.write(folder.resolve("model.onnx"), Models.arithmetic());
    new ModelWrapper()
        .withInput("a")
        .withPre("to-float")
        .withOutput("sum")
        .withPost("softmax")
        .wrap(model, model);
    OnnxTensor a =
        OnnxTensor.createTensor(
            ENV, ByteBuffer.wrap(new byte[] {0, -1, 0}), new long[] {1, 3}, OnnxJavaType.UINT8);
    try (OrtSession session = ENV.createSession(model.toString());
        OrtSession.Result result =
            session.run(Map.of("a", a, "b", tensor(new float[][] {{1, 0, 1}})))) {
      float third = 1f / 3;
      assertArrayEquals(
          new float[] {third, third, third}, ((float[][]) result.get(0).getValue())[0], 1e-6f);
      assertArrayEquals(new float[] {0, -1, 0}, ((float[][]) result.get(1).getValue())[0], 1e-6f);
    }
  }

  @Test
  void aMisspeltStepWritesNothing() throws Exception {
    Path model = Files.write(folder.resolve("model.onnx"), Models.scale());
    Path wrapped = folder.resolve("wrapped.onnx");
    OrtException failure =
        assertThrows(
            OrtException.class, () -> new ModelWrapper().withPost("sofmax").wrap(model, wrapped));
    assertEquals(OrtException.OrtErrorCode.ORT_INVALID_ARGUMENT, failure.getCode());
    assertTrue(failure.getMessage().contains("sofmax"), failure.getMessage());
    assertFalse(Files.exists(wrapped));
  }
}
