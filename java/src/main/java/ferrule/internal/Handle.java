package ferrule.internal;

import java.util.concurrent.atomic.AtomicBoolean;

/**
 * Owns an entry in the native table of handles. Any thread may close it at any time: calls that are
 * using it finish, and later ones throw. Native methods take the object and not its number, which
 * keeps it from the Cleaner until they return.
 */
public final class Handle {
  /** About what the smallest native object takes. */
  private static final long LEAST_BYTES = 512;

  private final long id;
  private final String name;
  private final Release release;
  private final Runnable cleanUp;

  /** Java's objects whose memory the native one uses. */
  private Object kept;

  private Handle(long id, String name, boolean isCollected) {
    this.id = id;
    this.name = name;
    this.release = new Release(id);
    this.cleanUp = isCollected ? Cleaner.register(this, release) : release;
  }

  /** Takes over a new handle, and releases it if that fails. The name is for messages. */
  public static Handle adopt(long id, String name) {
    Handle handle = null;
    try {
      handle = new Handle(id, name, true);
    } finally {
      if (handle == null) {
        Native.release(id);
      }
    }
    handle.weigh(LEAST_BYTES);
    return handle;
  }

  /** For a static field. The Cleaner would keep that field's class loader alive for ever. */
  public static Handle permanent(long id, String name) {
    return new Handle(id, name, false);
  }

  /** Counts native memory that is freed with this handle. Only its creator calls it. */
  public Handle weigh(long bytes) {
    release.bytes += bytes;
    NativeMemory.allocated(bytes);
    return this;
  }

  /** Keeps an object alive as long as this one, closed or not, since a call may be using both. */
  public synchronized Handle keep(Object object) {
    kept = kept == null ? object : new Object[] {kept, object};
    return this;
  }

  /** Keeps this handle open for as long as the owner is reachable. */
  public void lendTo(Object owner) {
    Cleaner.register(owner, () -> cleanUp.run());
  }

  public long id() {
    return id;
  }

  public boolean isClosed() {
    return release.isClosed.get();
  }

  public void checkOpen() {
    if (isClosed()) {
      throw new IllegalStateException("Trying to use a closed " + name);
    }
  }

  /** Gives false if it was closed already. */
  public boolean close() {
    boolean wasOpen = !release.isClosed.getAndSet(true);
    cleanUp.run();
    // The lock keeps this reachable until here, so that the Cleaner cannot take the work over.
    synchronized (this) {
      return wasOpen;
    }
  }

  /** For the classes whose second close throws in ONNX Runtime. */
  public void closeOnce() {
    if (!close()) {
      throw new IllegalStateException("Trying to close an already closed " + name);
    }
  }

  private static final class Release implements Runnable {
    final long id;
    final AtomicBoolean isClosed = new AtomicBoolean();
    volatile long bytes;

    Release(long id) {
      this.id = id;
    }

    @Override
    public void run() {
      Native.release(id);
      NativeMemory.freed(bytes, !isClosed.get());
    }
  }
}
