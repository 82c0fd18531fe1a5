package ai.onnxruntime;

import java.util.Iterator;
import java.util.Map;

/** The hardware behind an {@link OrtEpDevice}. */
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

  private final OrtHardwareDeviceType type;
  private final int vendorId;
  private final int deviceId;
  private final String vendor;
  private final Map<String, String> metadata;

  OrtHardwareDevice(Iterator<String> facts) {
    type = OrtHardwareDeviceType.mapFromInt(Integer.parseInt(facts.next()));
    vendorId = Integer.parseUnsignedInt(facts.next());
    deviceId = Integer.parseUnsignedInt(facts.next());
    vendor = facts.next();
    metadata = OrtEpDevice.readMap(facts);
  }

  public OrtHardwareDeviceType getType() {
    return type;
  }

  public int getVendorId() {
    return vendorId;
  }

  public int getDeviceId() {
    return deviceId;
  }

  public String getVendor() {
    return vendor;
  }

  public Map<String, String> getMetadata() {
    return metadata;
  }

  @Override
  public String toString() {
    return String.format(
        "OrtHardwareDevice{type=%s, vendorId=%d, vendor='%s', deviceId=%d, metadata=%s}",
        type, vendorId, vendor, deviceId, metadata);
  }
}
