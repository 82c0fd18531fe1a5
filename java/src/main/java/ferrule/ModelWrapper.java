package ferrule;

import ai.onnxruntime.OrtException;
import ferrule.internal.Library;
import ferrule.internal.Native;
import java.nio.file.Path;
import java.util.Objects;

/**
 * Puts pre- and post-processing into a model, as standard ONNX operators. A step is written as for
 * the command {@code ferrule wrap}. It is immutable.
 *
 * <pre>{@code
 * new ModelWrapper()
 *     .withPre("center-crop=224,224", "to-float", "channels-first", "unsqueeze=0")
 *     .withPost("softmax")
 *     .wrap(Paths.get("in.onnx"), Paths.get("out.onnx"));
 * }</pre>
 */
public final class ModelWrapper {
  private final String[] pre;
  private final String[] post;
  private final String input;
  private final String output;

  /** No steps. */
  public ModelWrapper() {
    this(new String[0], new String[0], "", "");
  }

  private ModelWrapper(String[] pre, String[] post, String input, String output) {
    this.pre = pre;
    this.post = post;
    this.input = Objects.requireNonNull(input, "input");
    this.output = Objects.requireNonNull(output, "output");
  }

  /** Sets all the steps from the new input to the model's. */
  public ModelWrapper withPre(String... steps) {
    return new ModelWrapper(steps.clone(), post, input, output);
  }

  /** Sets all the steps from the model's output to the new ones. */
  public ModelWrapper withPost(String... steps) {
    return new ModelWrapper(pre, steps.clone(), input, output);
  }

  /** Names the input that gets the steps, where the model has several. */
  public ModelWrapper withInput(String name) {
    return new ModelWrapper(pre, post, name, output);
  }

  /** Names the output that gets the steps, where the model has several. */
  public ModelWrapper withOutput(String name) {
    return new ModelWrapper(pre, post, input, name);
  }

  /**
   * Writes the model with the steps added, whole or not at all. The two paths may be the same.
   *
   * @throws OrtException with ORT_INVALID_ARGUMENT, for a step that is misspelt or does not fit
   */
  public void wrap(Path model, Path destination) throws OrtException {
    Library.load();
    // toFile refuses a path in an archive, or in any other file system that native code cannot see.
    Native.wrap(model.toFile().getPath(), destination.toFile().getPath(), pre, post, input, output);
  }
}
