package ferrule.tests;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.Field;
import java.lang.reflect.Member;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import org.junit.jupiter.api.Test;

/** Compares ferrule's jar with ONNX Runtime's. */
class CompatibilityTest {
  /** What ferrule leaves out of the public API: all of training. */
  private static final String LEFT_OUT = "ai.onnxruntime.OrtTrainingSession";

  @Test
  void thePublicSignaturesAreTheSameButForTraining() throws Exception {
    Set<String> theirs = signatures(Jvm.NEW_ORT);
    assertTrue(theirs.removeIf(signature -> signature.contains(LEFT_OUT)));
    Set<String> ours = signatures(Jvm.FERRULE);
    assertEquals(Set.of(), difference(theirs, ours), "missing");
    assertEquals(Set.of(), difference(ours, theirs), "added");
    assertTrue(ours.size() > 500);
  }

  @Test
  void aProgramSeesTheSameOnBoth() throws Exception {
    List<String> theirs = Jvm.run(List.of(Jvm.NEW_ORT), Transcript.class.getName());
    List<String> ours = Jvm.run(List.of(Jvm.FERRULE), Transcript.class.getName());
    assertEquals(theirs.size(), ours.size());
    assertTrue(ours.size() > 900);
    var differences = new TreeSet<String>();
    for (int i = 0; i < ours.size(); i++) {
      String line = ours.get(i).split("\t")[0];
      if (!line.equals(theirs.get(i).split("\t")[0])) {
        differences.add(
            line.replaceFirst(".* reference:", "reference:").replaceAll("[(]info.*", ""));
      }
    }
    // Each but the first is an exception on ONNX Runtime.
    assertEquals(
        Set.of(
            "four times too many: OrtException ORT_JAVA_UNKNOWN",
            "heap model: OrtSession(numInputs=2,numOutputs=2)",
            "no maps: [y=[OnnxSequence",
            "reference: [false, null]",
            "reshape [3]: int[][Integer 1, Integer 2, Integer 3]",
            "reshape [4]: int[][Integer 1, Integer 2, Integer 3, Integer 4]"),
        differences);
  }

  private static Set<String> difference(Set<String> from, Set<String> taken) {
    var rest = new TreeSet<>(from);
    rest.removeAll(taken);
    return rest;
  }

  private static Set<String> signatures(String jar) throws Exception {
    var signatures = new TreeSet<String>();
    var urls = new URL[] {Path.of(jar).toUri().toURL()};
    try (var file = new JarFile(jar);
        var loader = new URLClassLoader(urls, ClassLoader.getPlatformClassLoader())) {
      for (JarEntry entry : Collections.list(file.entries())) {
        if (entry.getName().matches("ai/.*\\.class")) {
          String name = entry.getName().replace(".class", "").replace('/', '.');
          Class<?> type = Class.forName(name, false, loader);
          if (Modifier.isPublic(type.getModifiers())) {
            addSignatures(type, signatures);
          }
        }
      }
    }
    return signatures;
  }

  private static void addSignatures(Class<?> type, Set<String> signatures) {
    signatures.add(
        type.toGenericString()
            + " extends "
            + type.getGenericSuperclass()
            + Arrays.toString(type.getGenericInterfaces()));
    for (Field field : type.getFields()) {
      signatures.add(type.getName() + " " + text(field, field.toGenericString()));
    }
    // Only a class with a protected constructor can be extended to reach its protected members.
    boolean isExtensible =
        Arrays.stream(type.getDeclaredConstructors())
            .anyMatch(c -> Modifier.isProtected(c.getModifiers()));
    for (Method method : isExtensible ? type.getDeclaredMethods() : type.getMethods()) {
      // Overriding toString or not changes nothing that a client links to.
      if (isReachable(method) && !method.getName().equals("toString")) {
        signatures.add(type.getName() + " " + text(method, method.toGenericString()));
      }
    }
    for (Constructor<?> constructor : type.getDeclaredConstructors()) {
      if (isReachable(constructor)) {
        signatures.add(constructor.toGenericString());
      }
    }
  }

  private static boolean isReachable(Executable member) {
    return (member.getModifiers() & (Modifier.PUBLIC | Modifier.PROTECTED)) != 0;
  }

  private static String text(Member member, String declaration) {
    return declaration
        .replace("synchronized ", "")
        .replace(member.getDeclaringClass().getName() + ".", "");
  }
}
