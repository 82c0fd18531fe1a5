package ai.onnxruntime;

import java.util.List;
import java.util.Map;

/** A provider together with a device that it runs on. ferrule has one, for the CPU. */
public final class OrtEpDevice {
  private final String version;
  private final OrtHardwareDevice device = new OrtHardwareDevice();

  OrtEpDevice(String version) {
    this.version = version;
  }

  static void checkSome(List<OrtEpDevice> devices) {
    if (devices == null || devices.isEmpty()) {
      throw new IllegalArgumentException("Expected at least one OrtEpDevice");
    }
  }

  public String getEpName() {
    return OrtProvider.CPU.getName();
  }

  public String getEpVendor() {
    return "ferrule";
  }

  public Map<String, String> getEpMetadata() {
    return Map.of("version", version);
  }

  public Map<String, String> getEpOptions() {
    return Map.of();
  }

  public OrtHardwareDevice getDevice() {
    return device;
  }

  @Override
  public String toString() {
    return String.format(
        "OrtEpDevice{epName='%s', epVendor='%s', epMetadata=%s, epOptions=%s, device=%s}",
        getEpName(), getEpVendor(), getEpMetadata(), getEpOptions(), device);
  }
}
