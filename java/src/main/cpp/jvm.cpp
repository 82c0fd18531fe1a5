#include "jvm.h"

#include <array>
#include <limits>

#include "ferrule/error.h"
#include "ferrule/session.h"
#include "ort/handles.h"
#include "ort/status.h"

namespace ferrule::java {
namespace {

struct ArrayType {
  const char* name;
  size_t element_size;
  jclass type = nullptr;
};

// Only the JDK's classes are held, so that the loader of ferrule's can be collected.
constinit struct {
  std::array<ArrayType, 6> arrays{{{"[F", 4}, {"[J", 8}, {"[B", 1}, {"[I", 4}, {"[S", 2}, {"[D", 8}}};
  jclass string = nullptr;
  jobject utf8 = nullptr;
  jmethodID decode = nullptr;
  jmethodID encode = nullptr;
  jmethodID fail = nullptr;
  jfieldID handle_id = nullptr;
} known;

jsize java_size(size_t size) {
  if (size > std::numeric_limits<jsize>::max()) throw std::bad_alloc();
  return static_cast<jsize>(size);
}

// ONNX Runtime's jar has other codes for a run that fails than the release which the C ABI follows.
ort::OrtErrorCode java_code_for(const std::exception& failure) {
  const ort::OrtErrorCode code = ort::code_for(failure);
  if (code != ort::OrtErrorCode::RuntimeException) return code;
  const auto* error = dynamic_cast<const Error*>(&failure);
  const bool is_mismatch = error != nullptr && error->detail() == ErrorDetail::OutputMismatch;
  return is_mismatch ? ort::OrtErrorCode::InvalidArgument : ort::OrtErrorCode::Fail;
}

}  // namespace

std::unique_ptr<std::byte, PrimitiveArray::Unlock> PrimitiveArray::lock() const {
  void* bytes = env_->GetPrimitiveArrayCritical(array_, nullptr);
  if (bytes != nullptr) return {static_cast<std::byte*>(bytes), {env_, array_}};
  if (env_->ExceptionCheck() == JNI_TRUE) throw PendingException();
  throw std::bad_alloc();
}

void Jvm::check() const {
  if (env_->ExceptionCheck() == JNI_TRUE) throw PendingException();
}

template <class T>
T Jvm::checked(T result) const {
  check();
  return result;
}

template <class Reference>
Local<Reference> Jvm::local(jobject object) const {
  return checked(Local<Reference>(static_cast<Reference>(object), {env_}));
}

template <class Reference>
Reference Jvm::required(Reference reference) const {
  if (reference == nullptr) throw_new("java/lang/NullPointerException", "An argument, or an item of one, is null");
  return reference;
}

void Jvm::throw_new(const char* type, const char* message) const {
  env_->ThrowNew(local<jclass>(env_->FindClass(type)).get(), message);
  throw PendingException();
}

void Jvm::throw_ort_exception(jclass owner, ort::OrtErrorCode code, std::string_view message) const {
  env_->CallStaticVoidMethod(owner, known.fail, static_cast<jint>(code), new_string(message).get());
  throw PendingException();
}

void Jvm::translate(jclass owner) const {
  try {
    throw;
  } catch (const ort::handles::ReleasedError& error) {
    throw_new("java/lang/IllegalStateException",
              (std::string("Trying to use a closed object: ") + error.what()).c_str());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw_ort_exception(owner, java_code_for(error), error.what());
  }
}

void Jvm::raise(jclass owner) const noexcept {
  try {
    try {
      translate(owner);
    } catch (const std::bad_alloc&) {
      throw_new("java/lang/OutOfMemoryError", "ferrule is out of native memory");
    }
  } catch (const PendingException&) {
    // Every path ends here. If the exception that was meant could not be made, the reason is pending in its place.
  }
}

Local<jclass> Jvm::connect() const {
  const auto find = [&](const char* name) { return local<jclass>(env_->FindClass(name)); };
  const auto keep = [&](const auto& object) {
    jobject kept = checked(env_->NewGlobalRef(object.get()));
    if (kept == nullptr) throw std::bad_alloc();
    return static_cast<decltype(object.get())>(kept);
  };
  const auto constant = [&](const char* type, const char* name, const char* signature) {
    const Local<jclass> owner = find(type);
    jfieldID field = checked(env_->GetStaticFieldID(owner.get(), name, signature));
    return local<jobject>(env_->GetStaticObjectField(owner.get(), field));
  };

  for (ArrayType& array : known.arrays) array.type = keep(find(array.name));
  known.string = keep(find("java/lang/String"));
  known.utf8 = keep(constant("java/nio/charset/StandardCharsets", "UTF_8", "Ljava/nio/charset/Charset;"));
  known.decode = checked(env_->GetMethodID(known.string, "<init>", "([BLjava/nio/charset/Charset;)V"));
  known.encode = checked(env_->GetMethodID(known.string, "getBytes", "(Ljava/nio/charset/Charset;)[B"));

  const std::string release =
      text(static_cast<jstring>(constant("ferrule/internal/Library", "VERSION", "Ljava/lang/String;").get()));
  if (release != version()) {
    const std::string message = "the classes are of ferrule " + release + ", but the library is of " + version();
    throw_new("java/lang/UnsatisfiedLinkError", message.c_str());
  }

  known.handle_id = checked(env_->GetFieldID(find("ferrule/internal/Handle").get(), "id", "J"));
  Local<jclass> owner = find("ferrule/internal/Native");
  known.fail = checked(env_->GetStaticMethodID(owner.get(), "fail", "(ILjava/lang/String;)V"));
  return owner;
}

void Jvm::add_method(jclass owner, const char* name, const std::string& signature, void* function) const {
  const JNINativeMethod method{const_cast<char*>(name), const_cast<char*>(signature.c_str()), function};
  checked(env_->RegisterNatives(owner, &method, 1));
}

std::string Jvm::text(jstring string) const {
  const auto bytes = local<jbyteArray>(env_->CallObjectMethod(required(string), known.encode, known.utf8));
  std::string result(length(bytes.get()), '\0');
  env_->GetByteArrayRegion(bytes.get(), 0, java_size(result.size()), reinterpret_cast<jbyte*>(result.data()));
  return checked(std::move(result));
}

Local<jstring> Jvm::new_string(std::string_view text) const {
  const auto bytes = local<jbyteArray>(env_->NewByteArray(java_size(text.size())));
  env_->SetByteArrayRegion(bytes.get(), 0, java_size(text.size()), reinterpret_cast<const jbyte*>(text.data()));
  check();
  return local<jstring>(env_->NewObject(known.string, known.decode, bytes.get(), known.utf8));
}

Local<jobjectArray> Jvm::new_strings(std::span<const std::string> texts) const {
  auto array = local<jobjectArray>(env_->NewObjectArray(java_size(texts.size()), known.string, nullptr));
  for (size_t i = 0; i < texts.size(); ++i) {
    env_->SetObjectArrayElement(array.get(), java_size(i), new_string(texts[i]).get());
    check();
  }
  return array;
}

size_t Jvm::length(jarray array) const {
  return env_->GetArrayLength(required(array));
}

Local<jobject> Jvm::item(jobjectArray array, size_t index) const {
  return local<jobject>(env_->GetObjectArrayElement(array, java_size(index)));
}

PrimitiveArray Jvm::primitives(jobject array) const {
  for (const ArrayType& candidate : known.arrays) {
    if (env_->IsInstanceOf(required(array), candidate.type) == JNI_FALSE) continue;
    return {env_, static_cast<jarray>(array), candidate.element_size, length(static_cast<jarray>(array))};
  }
  ort::refuse("expected an array of numbers");
}

Local<jlongArray> Jvm::new_longs(std::span<const int64_t> values) const {
  auto array = local<jlongArray>(env_->NewLongArray(java_size(values.size())));
  env_->SetLongArrayRegion(array.get(), 0, java_size(values.size()), reinterpret_cast<const jlong*>(values.data()));
  return checked(std::move(array));
}

DirectBuffer Jvm::direct_buffer(jobject buffer) const {
  const jlong capacity = env_->GetDirectBufferCapacity(required(buffer));
  if (capacity < 0) ort::refuse("expected a direct buffer");
  return {static_cast<std::byte*>(env_->GetDirectBufferAddress(buffer)), static_cast<size_t>(capacity)};
}

Local<jobject> Jvm::new_direct_buffer(std::span<std::byte> bytes) const {
  return local<jobject>(env_->NewDirectByteBuffer(bytes.data(), java_size(bytes.size())));
}

bool Jvm::is_null(jobject field, jobject object) const {
  jfieldID id = checked(env_->FromReflectedField(required(field)));
  return local<jobject>(env_->GetObjectField(required(object), id)) == nullptr;
}

void* Jvm::handle_in(jobject handle) const {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<void*>(env_->GetLongField(required(handle), known.handle_id));
}

}  // namespace ferrule::java
