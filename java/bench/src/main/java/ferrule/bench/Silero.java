package ferrule.bench;

import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.BenchmarkMode;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.Mode;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.Warmup;

/** One step of Silero VAD on one thread. It runs on either jar. */
@BenchmarkMode(Mode.AverageTime)
@OutputTimeUnit(TimeUnit.MICROSECONDS)
@Warmup(iterations = 3, time = 1)
@Measurement(iterations = 6, time = 500, timeUnit = TimeUnit.MILLISECONDS)
@Fork(1)
@State(Scope.Thread)
public class Silero {
  @Param("build/silero/silero_vad/data/silero_vad.onnx")
  public String model;

  private final OrtEnvironment env = OrtEnvironment.getEnvironment();
  private final float[][] window = new float[1][576];
  private float[][][] state = new float[2][1][128];
  private OrtSession session;
  private Map<String, OnnxTensor> inputs;
  private Map<String, OnnxTensor> outputs;

  @Setup
  public void load() throws OrtException {
    try (var options = new OrtSession.SessionOptions()) {
      options.setIntraOpNumThreads(1);
      options.setInterOpNumThreads(1);
      session = env.createSession(model, options);
    }
    for (int i = 0; i < window[0].length; i++) {
      window[0][i] = (float) (0.3 * Math.sin(0.1 * i));
    }
    inputs = Map.of("input", tensor(window), "sr", tensor(16000L), "state", tensor(state));
    outputs = Map.of("output", tensor(new float[1][1]), "stateN", tensor(state));
  }

  private OnnxTensor tensor(Object data) throws OrtException {
    return OnnxTensor.createTensor(env, data);
  }

  @Benchmark
  public float nestedArrays() throws OrtException {
    try (OnnxTensor audio = tensor(window);
        OnnxTensor rate = tensor(new long[] {16000});
        OnnxTensor before = tensor(state);
        OrtSession.Result result =
            session.run(Map.of("input", audio, "sr", rate, "state", before))) {
      state = (float[][][]) result.get(1).getValue();
      return ((float[][]) result.get(0).getValue())[0][0];
    }
  }

  @Benchmark
  public void pinned() throws OrtException {
    session.run(inputs, outputs).close();
  }
}
