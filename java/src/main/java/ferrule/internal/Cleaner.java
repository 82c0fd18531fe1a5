package ferrule.internal;

import java.lang.ref.PhantomReference;
import java.lang.ref.ReferenceQueue;

/**
 * Runs an action when its object has been collected, like the class of this name that Java 8 and
 * older Android lack. Its thread lives only while there are such objects, since it keeps the class
 * loader alive.
 */
final class Cleaner extends PhantomReference<Object> implements Runnable {
  private static final long IDLE_MILLISECONDS = 1000;

  private static final ReferenceQueue<Object> COLLECTED = new ReferenceQueue<>();

  /** The head of a ring of all that wait, which keeps them reachable. It is their lock too. */
  private static final Cleaner WAITING = new Cleaner(null, null);

  private static boolean hasThread;

  private final Runnable action;
  private Cleaner previous = this;
  private Cleaner next = this;

  private Cleaner(Object object, Runnable action) {
    super(object, COLLECTED);
    this.action = action;
  }

  /** Gives a way to run the action sooner. It runs only once. */
  static Runnable register(Object object, Runnable action) {
    Cleaner added = new Cleaner(object, action);
    synchronized (WAITING) {
      if (!hasThread) {
        Thread thread = new Thread(Cleaner::serve, "ferrule-cleaner");
        thread.setDaemon(true);
        thread.setContextClassLoader(null);
        thread.start();
        hasThread = true;
      }
      added.previous = WAITING;
      added.next = WAITING.next;
      added.next.previous = added;
      WAITING.next = added;
    }
    return added;
  }

  @Override
  public void run() {
    synchronized (WAITING) {
      if (next == this) {
        return;
      }
      next.previous = previous;
      previous.next = next;
      previous = this;
      next = this;
    }
    clear();
    action.run();
  }

  private static void serve() {
    while (true) {
      try {
        Cleaner collected = (Cleaner) COLLECTED.remove(IDLE_MILLISECONDS);
        if (collected != null) {
          collected.run();
        } else if (stopIfIdle()) {
          return;
        }
      } catch (InterruptedException | OutOfMemoryError e) {
        // The other objects still need this thread.
      }
    }
  }

  private static boolean stopIfIdle() {
    synchronized (WAITING) {
      hasThread = WAITING.next != WAITING;
      return !hasThread;
    }
  }
}
