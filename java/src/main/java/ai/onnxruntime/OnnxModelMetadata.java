package ai.onnxruntime;

import java.util.Arrays;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Optional;

/** What a model file says of itself. */
public final class OnnxModelMetadata {
  private static final int FIELDS = 6;

  /** In the order of {@link ferrule.internal.Native#metadata}. */
  private final List<String> fields;

  private final Map<String, String> customMetadata;

  OnnxModelMetadata(String[] texts) {
    Map<String, String> custom = new HashMap<>((int) ((texts.length - FIELDS) / 2 / 0.75 + 1));
    for (int i = FIELDS; i < texts.length; i += 2) {
      custom.put(texts[i], texts[i + 1]);
    }
    this.fields = Arrays.asList(texts).subList(0, FIELDS);
    this.customMetadata = Collections.unmodifiableMap(custom);
  }

  public OnnxModelMetadata(OnnxModelMetadata other) {
    this.fields = other.fields;
    this.customMetadata = other.customMetadata;
  }

  public String getProducerName() {
    return fields.get(0);
  }

  public String getGraphName() {
    return fields.get(1);
  }

  public String getGraphDescription() {
    return fields.get(2);
  }

  public String getDomain() {
    return fields.get(3);
  }

  public String getDescription() {
    return fields.get(4);
  }

  /** The model's version, or {@link Long#MAX_VALUE} if it states none. */
  public long getVersion() {
    return Long.parseLong(fields.get(5));
  }

  public Map<String, String> getCustomMetadata() {
    return customMetadata;
  }

  public Optional<String> getCustomMetadataValue(String key) {
    return Optional.ofNullable(customMetadata.get(key));
  }

  @Override
  public boolean equals(Object o) {
    return o instanceof OnnxModelMetadata
        && fields.equals(((OnnxModelMetadata) o).fields)
        && customMetadata.equals(((OnnxModelMetadata) o).customMetadata);
  }

  @Override
  public int hashCode() {
    return Objects.hash(fields, customMetadata);
  }

  @Override
  public String toString() {
    return String.format(
        "OnnxModelMetadata{producerName='%s', graphName='%s', graphDescription='%s', domain='%s',"
            + " description='%s', version=%s, customMetadata=%s}",
        getProducerName(),
        getGraphName(),
        getGraphDescription(),
        getDomain(),
        getDescription(),
        getVersion(),
        customMetadata);
  }
}
