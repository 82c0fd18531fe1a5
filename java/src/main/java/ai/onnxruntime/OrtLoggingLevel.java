package ai.onnxruntime;

/** The least severe message that is written to standard error. */
public enum OrtLoggingLevel {
  ORT_LOGGING_LEVEL_VERBOSE,
  ORT_LOGGING_LEVEL_INFO,
  ORT_LOGGING_LEVEL_WARNING,
  ORT_LOGGING_LEVEL_ERROR,
  ORT_LOGGING_LEVEL_FATAL;

  public int getValue() {
    return ordinal();
  }

  public static OrtLoggingLevel mapFromInt(int logLevel) {
    return Enums.find(ORT_LOGGING_LEVEL_VERBOSE, level -> level.getValue() == logLevel);
  }
}
