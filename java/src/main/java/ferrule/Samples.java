package ferrule;

/** Where the samples of one picture lie in flat memory. Offsets and steps count samples. */
final class Samples {
  /** 1 and 2 are unsigned integers, and 4 is float. */
  final int sampleBytes;

  /** What each channel holds: R, G, B, A, Y for grey, or X for padding. */
  final String roles;

  private final long first;
  private final long rowStep;
  private final long pixelStep;
  private final long channelStep;

  Samples(
      int sampleBytes, String roles, long first, long rowStep, long pixelStep, long channelStep) {
    this.sampleBytes = sampleBytes;
    this.roles = roles;
    this.first = first;
    this.rowStep = rowStep;
    this.pixelStep = pixelStep;
    this.channelStep = channelStep;
  }

  /** As images.cpp reads it. */
  long[] layout() {
    return new long[] {sampleBytes, roles.length(), first, rowStep, pixelStep, channelStep};
  }

  /** The share that a channel has in a role which the target needs. */
  double share(int channel, char role) {
    char own = roles.charAt(channel);
    if (own == role) {
      return role == 'X' ? 0 : 1;
    }
    if (role == 'Y') {
      // ITU-R BT.601, as in Pillow and OpenCV.
      return own == 'R' ? 0.299 : own == 'G' ? 0.587 : own == 'B' ? 0.114 : 0;
    }
    return own == 'Y' && "RGB".indexOf(role) >= 0 ? 1 : 0;
  }
}
