// The library's only export. It runs no Java code but the JDK's until it knows that the classes are of its own release.
#include "os/library.h"
#include "bind.h"
#include "ferrule/session.h"

extern "C" JNIEXPORT jint JNICALL JNI_OnLoad(JavaVM* vm, void* /*reserved*/) {
  using namespace ferrule::java;
  JNIEnv* env = nullptr;
  if (vm->GetEnv(reinterpret_cast<void**>(&env), JNI_VERSION_1_6) != JNI_OK) return JNI_ERR;
  try {
    // The JVM unloads a library with its class loader, while threads may still be ending.
    ferrule::os::pin_library_at(reinterpret_cast<const void*>(&JNI_OnLoad));
    const Jvm jvm(env);
    const Local<jclass> owner = jvm.connect();
    const Methods methods(jvm, owner.get());
    add_value_methods(methods);
    add_session_methods(methods);
    add_provider_methods(methods);
    add_image_methods(methods);
    add_wrap_methods(methods);
    methods.add<ferrule::version>("version");
    return JNI_VERSION_1_6;
  } catch (...) {
    // System.load throws the pending exception, or one of its own.
    return JNI_ERR;
  }
}
