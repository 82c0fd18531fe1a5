package ferrule.internal;

import java.util.concurrent.atomic.AtomicLong;

/**
 * The collector cannot see native memory, so a program that closes nothing could fill the machine
 * while its heap stays empty. As the JDK does for direct buffers, this asks for a collection then.
 * A program that closes what it makes causes one only when its peak doubles.
 */
final class NativeMemory {
  private static final long ALLOWANCE = 256 << 20;

  private static final AtomicLong HELD = new AtomicLong();

  /** What was held at the last collection, less what the Cleaner has freed since. */
  private static final AtomicLong NEEDED = new AtomicLong();

  private NativeMemory() {}

  static void allocated(long bytes) {
    long held = HELD.addAndGet(bytes);
    long needed = NEEDED.get();
    if (held > 2 * needed + ALLOWANCE && NEEDED.compareAndSet(needed, held)) {
      System.gc();
    }
  }

  static void freed(long bytes, boolean wasForgotten) {
    HELD.addAndGet(-bytes);
    if (wasForgotten) {
      NEEDED.updateAndGet(needed -> Math.max(0, needed - bytes));
    }
  }
}
