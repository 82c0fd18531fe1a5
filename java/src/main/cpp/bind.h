// Makes a plain C++ function a static method of ferrule.internal.Native. Its types give the conversions and the Java
// signature, which the JVM compares with the declaration when the library is loaded.
#pragma once

#include <cstring>
#include <filesystem>
#include <optional>
#include <type_traits>

#include "jvm.h"
#include "ort/handles.h"

namespace ferrule::java {

// How a type crosses: its `Java` type, its `signature()`, and `from` or `to` Java.
template <class T>
struct Convert;

template <class T>
using ConvertOf = Convert<std::remove_cvref_t<T>>;

template <class T, class JavaType, char letter>
struct ConvertNumber {
  using Java = JavaType;
  static std::string signature() { return {letter}; }
  static T from(Jvm /*jvm*/, Java value) { return static_cast<T>(value); }
  static Java to(Jvm /*jvm*/, T value) { return static_cast<Java>(value); }
};

template <>
struct Convert<bool> : ConvertNumber<bool, jboolean, 'Z'> {};
template <>
struct Convert<std::byte> : ConvertNumber<std::byte, jbyte, 'B'> {};
template <>
struct Convert<int32_t> : ConvertNumber<int32_t, jint, 'I'> {};
template <>
struct Convert<int64_t> : ConvertNumber<int64_t, jlong, 'J'> {};
template <>
struct Convert<float> : ConvertNumber<float, jfloat, 'F'> {};
template <class T>
  requires std::is_enum_v<T>
struct Convert<T> : ConvertNumber<T, jint, 'I'> {};

template <>
struct Convert<void> {
  using Java = void;
  static std::string signature() { return "V"; }
};

template <>
struct Convert<std::string> {
  using Java = jstring;
  static std::string signature() { return "Ljava/lang/String;"; }
  static std::string from(Jvm jvm, jstring text) { return jvm.text(text); }
  static jstring to(Jvm jvm, const std::string& text) { return jvm.new_string(text).release(); }
};

// Owns an argument's characters until the call ends.
template <class Char>
struct CString {
  std::basic_string<Char> text;
  operator const Char*() const { return text.c_str(); }  // NOLINT(google-explicit-constructor)
};

template <>
struct Convert<const char*> : Convert<std::string> {
  static CString<char> from(Jvm jvm, jstring string) {
    CString<char> result{jvm.text(string)};
    if (result.text.find('\0') != std::string::npos) ort::refuse("a path, a name or a setting cannot hold U+0000");
    return result;
  }
};

// A path of the C ABI on Windows.
template <>
struct Convert<const wchar_t*> : Convert<std::string> {
  static CString<wchar_t> from(Jvm jvm, jstring string) {
    const std::string utf8 = Convert<const char*>::from(jvm, string).text;
    return {std::filesystem::path(std::u8string(utf8.begin(), utf8.end())).wstring()};
  }
};

template <>
struct Convert<PrimitiveArray> {
  using Java = jobject;
  static std::string signature() { return "Ljava/lang/Object;"; }
  static PrimitiveArray from(Jvm jvm, jobject array) { return jvm.primitives(array); }
};

template <>
struct Convert<DirectBuffer> {
  using Java = jobject;
  static std::string signature() { return "Ljava/nio/Buffer;"; }
  static DirectBuffer from(Jvm jvm, jobject buffer) { return jvm.direct_buffer(buffer); }
};

template <>
struct Convert<std::span<std::byte>> {
  using Java = jobject;
  static std::string signature() { return "Ljava/nio/ByteBuffer;"; }
  static jobject to(Jvm jvm, std::span<std::byte> bytes) { return jvm.new_direct_buffer(bytes).release(); }
};

// Any object, for a function that has its own use for the JVM.
struct JavaObject {
  Jvm jvm;
  jobject object;
};

template <>
struct Convert<JavaObject> : Convert<PrimitiveArray> {
  static JavaObject from(Jvm jvm, jobject object) { return {jvm, object}; }
};

// A Handle, as the functions of the C ABI take it. They check it.
template <class Opaque>
struct Convert<Opaque*> {
  using Java = jobject;
  static std::string signature() { return "Lferrule/internal/Handle;"; }
  static Opaque* from(Jvm jvm, jobject handle) { return static_cast<Opaque*>(jvm.handle_in(handle)); }
};

// The object of a Handle. It outlives the call, whoever closes the Handle meanwhile.
template <class T>
struct Convert<std::shared_ptr<T>> : Convert<typename T::Handle*> {
  static std::shared_ptr<T> from(Jvm jvm, jobject handle) {
    return ort::Pin<T>(Convert<typename T::Handle*>::from(jvm, handle)).share();
  }
};

template <class T>
struct Convert<std::optional<T>> : Convert<T> {
  static std::optional<T> from(Jvm jvm, typename Convert<T>::Java object) {
    return object != nullptr ? std::optional(Convert<T>::from(jvm, object)) : std::nullopt;
  }
};

template <class T>
struct Convert<std::vector<T>> {
  using Item = typename Convert<T>::Java;
  using Java = jarray;
  static std::string signature() { return '[' + Convert<T>::signature(); }

  static std::vector<T> from(Jvm jvm, jarray array) {
    std::vector<T> items(jvm.length(array));
    if constexpr (std::is_pointer_v<Item>) {
      for (size_t i = 0; i < items.size(); ++i) {
        items[i] = Convert<T>::from(jvm, static_cast<Item>(jvm.item(static_cast<jobjectArray>(array), i).get()));
      }
    } else if (!items.empty()) {
      std::memcpy(items.data(), jvm.primitives(array).lock().get(), items.size() * sizeof(T));
    }
    return items;
  }

  static jarray to(Jvm jvm, const std::vector<T>& items) {
    if constexpr (std::is_same_v<T, std::string>) {
      return jvm.new_strings(items).release();
    } else {
      return jvm.new_longs(items).release();
    }
  }
};

// What Java adopts as a Handle.
inline int64_t id_of(const void* handle) {
  return reinterpret_cast<std::intptr_t>(handle);
}

class Methods {
 public:
  Methods(Jvm jvm, jclass owner) : jvm_(jvm), owner_(owner) {}

  template <auto function>
  void add(const char* name) const {
    add<function>(name, function);
  }

 private:
  template <auto function, class Result, class... Parameters>
  void add(const char* name, Result (* /*function*/)(Parameters...)) const {
    const std::string parameters = (std::string() + ... + ConvertOf<Parameters>::signature());
    jvm_.add_method(owner_, name, '(' + parameters + ')' + Convert<Result>::signature(),
                    reinterpret_cast<void*>(&call<function, Result, Parameters...>));
  }

  template <auto function, class Result, class... Parameters>
  static typename Convert<Result>::Java JNICALL call(JNIEnv* env, jclass owner,
                                                     typename ConvertOf<Parameters>::Java... arguments) noexcept {
    const Jvm jvm(env);
    try {
      if constexpr (std::is_void_v<Result>) {
        function(ConvertOf<Parameters>::from(jvm, arguments)...);
      } else {
        return Convert<Result>::to(jvm, function(ConvertOf<Parameters>::from(jvm, arguments)...));
      }
    } catch (...) {
      jvm.raise(owner);
      return typename Convert<Result>::Java();
    }
  }

  Jvm jvm_;
  jclass owner_;
};

void add_value_methods(const Methods& methods);
void add_session_methods(const Methods& methods);
void add_provider_methods(const Methods& methods);
void add_image_methods(const Methods& methods);
void add_wrap_methods(const Methods& methods);

}  // namespace ferrule::java
