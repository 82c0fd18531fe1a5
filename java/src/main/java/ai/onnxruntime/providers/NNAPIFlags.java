package ai.onnxruntime.providers;

import ai.onnxruntime.OrtFlags;

/** Settings of the NNAPI provider, which ferrule does not have. */
public enum NNAPIFlags implements OrtFlags {
  USE_FP16,
  USE_NCHW,
  CPU_DISABLED,
  CPU_ONLY;

  public final int value = 1 << ordinal();

  @Override
  public int getValue() {
    return value;
  }
}
