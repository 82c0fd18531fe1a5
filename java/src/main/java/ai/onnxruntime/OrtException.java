package ai.onnxruntime;

/** A call that failed. The objects that it used can still be used. */
public class OrtException extends Exception {
  private static final long serialVersionUID = 1L;

  /** The C API's codes from 0 up, after one for mistakes that are found in Java. */
  public enum OrtErrorCode {
    ORT_JAVA_UNKNOWN,
    ORT_OK,
    ORT_FAIL,
    ORT_INVALID_ARGUMENT,
    ORT_NO_SUCHFILE,
    ORT_NO_MODEL,
    ORT_ENGINE_ERROR,
    ORT_RUNTIME_EXCEPTION,
    ORT_INVALID_PROTOBUF,
    ORT_MODEL_LOADED,
    ORT_NOT_IMPLEMENTED,
    ORT_INVALID_GRAPH,
    ORT_EP_FAIL,
    ORT_MODEL_LOAD_CANCELED,
    ORT_MODEL_REQUIRES_COMPILATION,
    ORT_NOT_FOUND,
    ORT_DEVICE_RESET;

    public static OrtErrorCode mapFromInt(int value) {
      return Enums.find(ORT_JAVA_UNKNOWN, code -> code.ordinal() - 1 == value);
    }
  }

  private final OrtErrorCode errorCode;

  public OrtException(String message) {
    super(message);
    this.errorCode = OrtErrorCode.ORT_JAVA_UNKNOWN;
  }

  public OrtException(int code, String message) {
    this(OrtErrorCode.mapFromInt(code), message);
  }

  public OrtException(OrtErrorCode code, String message) {
    super("Error code - " + code + " - message: " + message);
    this.errorCode = code;
  }

  public OrtErrorCode getCode() {
    return errorCode;
  }
}
