import ai.djl.Model;
import ai.djl.inference.Predictor;
import ai.djl.ndarray.NDList;
import ai.djl.translate.NoopTranslator;
import dev.langchain4j.model.embedding.onnx.allminilml6v2.AllMiniLmL6V2EmbeddingModel;
import java.nio.file.Path;
import java.util.Arrays;

/** Prints a result from DJL, and one from langchain4j. */
public final class Libraries {
  private Libraries() {}

  public static void main(String[] arguments) throws Exception {
    try (Model model = Model.newInstance("split", "OnnxRuntime")) {
      model.load(Path.of(arguments[0]));
      try (Predictor<NDList, NDList> predictor = model.newPredictor(new NoopTranslator())) {
        NDList x = new NDList(model.getNDManager().create(new float[][] {{1, -2, 3}}));
        System.out.println(Arrays.toString(predictor.predict(x).head().toFloatArray()));
      }
    }
    System.out.println(Arrays.toString(new AllMiniLmL6V2EmbeddingModel().embed("A short sentence.").content().vector()));
  }
}
