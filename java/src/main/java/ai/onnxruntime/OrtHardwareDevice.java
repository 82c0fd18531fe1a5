package ai.onnxruntime;

import java.util.Map;

/**
 * The hardware behind an {@link OrtEpDevice}. It is the CPU, whose vendor ferrule does not tell.
 */
public final class OrtHardwareDevice {
  /** The kinds of hardware. */
  public enum OrtHardwareDeviceType {
    CPU,
    GPU,
    NPU;

    public int getValue() {
      return ordinal();
    }

    public static OrtHardwareDeviceType mapFromInt(int deviceType) {
      return Enums.find(CPU, type -> type.getValue() == deviceType);
    }
  }

  OrtHardwareDevice() {}

  public OrtHardwareDeviceType getType() {
    return OrtHardwareDeviceType.CPU;
  }

  public int getVendorId() {
    return 0;
  }

  public int getDeviceId() {
    return 0;
  }

  public String getVendor() {
    return "";
  }

  public Map<String, String> getMetadata() {
    return Map.of();
  }

  @Override
  public String toString() {
    return "OrtHardwareDevice{type=CPU, vendorId=0, vendor='', deviceId=0, metadata={}}";
  }
}
