package ai.onnxruntime;

import ferrule.internal.Library;
import ferrule.internal.Native;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * A provider together with a device that it runs on. Using one after its library is unregistered
 * throws.
 */
public final class OrtEpDevice {
  private final long id;
  private final String name;
  private final String vendor;
  private final Map<String, String> metadata;
  private final Map<String, String> options;
  private final OrtHardwareDevice device;

  private OrtEpDevice(Iterator<String> facts) {
    id = Long.parseLong(facts.next());
    name = facts.next();
    vendor = facts.next();
    metadata = readMap(facts);
    options = readMap(facts);
    device = new OrtHardwareDevice(facts);
  }

  static List<OrtEpDevice> all() {
    Library.load();
    List<OrtEpDevice> devices = new ArrayList<>();
    for (Iterator<String> facts = Arrays.asList(Native.describeDevices()).iterator();
        facts.hasNext(); ) {
      devices.add(new OrtEpDevice(facts));
    }
    return Collections.unmodifiableList(devices);
  }

  /** The provider's first, or null. */
  static OrtEpDevice first(OrtProvider provider) {
    return all().stream()
        .filter(found -> found.name.equalsIgnoreCase(provider.getName()))
        .findFirst()
        .orElse(null);
  }

  static Map<String, String> readMap(Iterator<String> facts) {
    Map<String, String> map = new LinkedHashMap<>();
    for (int left = Integer.parseInt(facts.next()); left > 0; left--) {
      map.put(facts.next(), facts.next());
    }
    return Collections.unmodifiableMap(map);
  }

  static long[] ids(List<OrtEpDevice> devices) {
    if (devices == null || devices.isEmpty()) {
      throw new IllegalArgumentException("Expected at least one OrtEpDevice");
    }
    return devices.stream().mapToLong(found -> found.id).toArray();
  }

  public String getEpName() {
    return name;
  }

  public String getEpVendor() {
    return vendor;
  }

  public Map<String, String> getEpMetadata() {
    return metadata;
  }

  public Map<String, String> getEpOptions() {
    return options;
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
