package ferrule.internal;

import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtSession;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.URL;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.security.CodeSource;
import java.security.ProtectionDomain;
import java.util.Arrays;
import java.util.Locale;
import java.util.concurrent.TimeUnit;
import java.util.logging.Logger;

/** Loads the native library, once it is sure that no other jar supplies a part of the API. */
public final class Library {
  /** The native library refuses classes of another release. */
  static final String VERSION = "0.1.0";

  private static final String PATH_PROPERTY = "ferrule.native.path";

  private static final String FOLDER_PREFIX = "ferrule4j-";

  private static volatile boolean isLoaded;

  private Library() {}

  /**
   * Every way into native code starts here. It is no static initialiser, so that each attempt
   * reports the real cause.
   */
  public static void load() {
    if (!isLoaded) {
      loadOnce();
    }
  }

  private static synchronized void loadOnce() {
    if (isLoaded) {
      return;
    }
    Arrays.asList(OrtEnvironment.class, OrtSession.class).forEach(Library::checkIsOurs);
    String path = System.getProperty(PATH_PROPERTY);
    try {
      if (path != null) {
        System.load(Paths.get(path).toAbsolutePath().toString());
      } else {
        loadFromJar();
      }
      // Only ferrule's library, of this release, has made this method callable.
      Native.version();
    } catch (IOException | UnsatisfiedLinkError e) {
      String advice =
          path != null
              ? PATH_PROPERTY + " is " + path
              : "It is unpacked into java.io.tmpdir, unless " + PATH_PROPERTY + " names a copy";
      UnsatisfiedLinkError error =
          new UnsatisfiedLinkError(
              "Cannot load the native library of "
                  + origin(Library.class)
                  + ": "
                  + e
                  + ". "
                  + advice);
      error.initCause(e);
      throw error;
    }
    isLoaded = true;
    warnOfHiddenJars();
  }

  /** The program runs on ferrule now, but another order of the class path would change that. */
  private static void warnOfHiddenJars() {
    ClassLoader loader = Library.class.getClassLoader();
    // ferrule has no training.
    URL theirs =
        loader == null ? null : loader.getResource("ai/onnxruntime/OrtTrainingSession.class");
    if (theirs != null) {
      Logger.getLogger("ferrule")
          .warning(
              "ONNX Runtime's jar is on the class path too, after ferrule's. Take it off, so that"
                  + " the program does not depend on their order: "
                  + theirs);
    }
  }

  /** A class is known by its contents, since two jars may have been merged into one. */
  private static void checkIsOurs(Class<?> type) {
    if (Arrays.stream(type.getDeclaredFields()).noneMatch(f -> f.getType() == Handle.class)) {
      throw new IllegalStateException(
          String.format(
              "%s comes from %s, which hides ferrule's in %s. Take ONNX Runtime's jar off the class"
                  + " path, or put it after ferrule's.",
              type.getName(), origin(type), origin(Library.class)));
    }
  }

  private static Object origin(Class<?> type) {
    // Android has no domains.
    ProtectionDomain domain = type.getProtectionDomain();
    CodeSource source = domain != null ? domain.getCodeSource() : null;
    return source != null ? source.getLocation() : type.getClassLoader();
  }

  /** The JVM lets only one class loader have a file, so each gets a copy of its own. */
  private static void loadFromJar() throws IOException {
    String name = System.mapLibraryName("ferrule4j");
    try (InputStream library =
        Library.class.getResourceAsStream("/ferrule/native/" + platform() + "/" + name)) {
      if (library == null) {
        throw new UnsatisfiedLinkError("the jar was not built for " + platform());
      }
      Path folder = Files.createTempDirectory(FOLDER_PREFIX).toAbsolutePath();
      Path file = folder.resolve(name);
      try {
        Files.copy(library, file);
        System.load(file.toString());
      } finally {
        if (!remove(file)) {
          removeOlderCopies(file);
        }
      }
    }
  }

  private static boolean remove(Path copy) {
    return (copy.toFile().delete() || !Files.exists(copy)) && copy.getParent().toFile().delete();
  }

  /**
   * Windows cannot delete a library that is loaded, even at exit, so later programs do. A new copy
   * may be one that another program is about to load.
   */
  private static void removeOlderCopies(Path ours) {
    long before = System.currentTimeMillis() - TimeUnit.MINUTES.toMillis(1);
    File[] folders =
        ours.getParent()
            .getParent()
            .toFile()
            .listFiles(f -> f.getName().startsWith(FOLDER_PREFIX) && f.lastModified() < before);
    for (File folder : folders != null ? folders : new File[0]) {
      remove(folder.toPath().resolve(ours.getFileName()));
    }
  }

  private static String platform() {
    String system = System.getProperty("os.name").toLowerCase(Locale.ROOT);
    String processor = System.getProperty("os.arch").replaceAll("^(amd64|x86_64)$", "x64");
    return system.replace("mac os x", "darwin").replaceAll("^windows.*", "windows")
        + "-"
        + processor;
  }
}
