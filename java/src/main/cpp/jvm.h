// The only code that calls JNI. Each call is checked at once, and a Java exception becomes a C++ one, so nothing but
// destructors runs while it is pending.
#pragma once

#include <jni.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ort/api.h"

namespace ferrule::java {

// A Java exception is pending, and reaches the caller once the native method returns.
struct PendingException {};

struct DeleteLocal {
  JNIEnv* env;
  void operator()(jobject object) const noexcept { env->DeleteLocalRef(object); }
};
template <class Reference>
using Local = std::unique_ptr<std::remove_pointer_t<Reference>, DeleteLocal>;

// An array of any primitive type. The collector cannot move it while it is locked.
class PrimitiveArray {
 public:
  PrimitiveArray(JNIEnv* env, jarray array, size_t element_size, size_t length)
      : env_(env), array_(array), element_size_(element_size), length_(length) {}

  size_t element_size() const noexcept { return element_size_; }
  size_t byte_size() const noexcept { return element_size_ * length_; }

  struct Unlock {
    JNIEnv* env;
    jarray array;
    void operator()(std::byte* bytes) const noexcept { env->ReleasePrimitiveArrayCritical(array, bytes, 0); }
  };
  // No JNI call may be made while the result lives.
  std::unique_ptr<std::byte, Unlock> lock() const;

 private:
  JNIEnv* env_;
  jarray array_;
  size_t element_size_;
  size_t length_;
};

// The memory of a direct buffer. Java keeps it alive.
struct DirectBuffer {
  std::byte* address = nullptr;
  size_t capacity = 0;  // in the buffer's own elements
};

// The JVM, as one call of a native method sees it.
class Jvm {
 public:
  explicit Jvm(JNIEnv* env) : env_(env) {}

  // Looks up what the other members need, once, and gives the class of the native methods. Refuses classes of another
  // release.
  Local<jclass> connect() const;
  void add_method(jclass owner, const char* name, const std::string& signature, void* function) const;

  // The one way out for a failure: leaves exactly one Java exception pending, for the one that is being handled.
  void raise(jclass owner) const noexcept;

  // Text is real UTF-8, which JNI's own functions do not speak.
  std::string text(jstring string) const;
  Local<jstring> new_string(std::string_view text) const;
  Local<jobjectArray> new_strings(std::span<const std::string> texts) const;

  size_t length(jarray array) const;
  Local<jobject> item(jobjectArray array, size_t index) const;
  PrimitiveArray primitives(jobject array) const;
  Local<jlongArray> new_longs(std::span<const int64_t> values) const;

  DirectBuffer direct_buffer(jobject buffer) const;
  Local<jobject> new_direct_buffer(std::span<std::byte> bytes) const;
  // Ignores the access rules of modules.
  bool is_null(jobject field, jobject object) const;

  // What a Handle holds, open or not.
  void* handle_in(jobject handle) const;

 private:
  void check() const;
  template <class T>
  T checked(T result) const;
  template <class Reference>
  Local<Reference> local(jobject object) const;
  template <class Reference>
  Reference required(Reference reference) const;
  [[noreturn]] void throw_new(const char* type, const char* message) const;
  [[noreturn]] void throw_ort_exception(jclass owner, ort::OrtErrorCode code, std::string_view message) const;
  [[noreturn]] void translate(jclass owner) const;

  JNIEnv* env_;
};

}  // namespace ferrule::java
