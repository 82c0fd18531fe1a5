package ai.onnxruntime.providers;

import ai.onnxruntime.OrtFlags;

/** Settings of the Core ML provider, which ferrule does not have. */
public enum CoreMLFlags implements OrtFlags {
  CPU_ONLY,
  ENABLE_ON_SUBGRAPH,
  ONLY_ENABLE_DEVICE_WITH_ANE,
  ONLY_ALLOW_STATIC_INPUT_SHAPES,
  CREATE_MLPROGRAM,
  CPU_AND_GPU;

  public final int value = 1 << ordinal();

  @Override
  public int getValue() {
    return value;
  }
}
