// What a kernel can ask of its node.
#include "ort/custom/kernel.h"

namespace ferrule::ort {
namespace {

using Info = Pin<KernelInfoObject>;

// The words are ONNX Runtime's.
template <class T>
const T& attribute(const Info& info, const char* name) {
  const auto& entries = info->attributes.entries();
  const auto found =
      std::ranges::find(entries, std::string_view(required(name, "the name")), &Attributes::Entry::first);
  if (found == entries.end())
    refuse(format_text("No attribute with name:{} is defined.", quote(name)), OrtErrorCode::Fail);
  const T* value = std::get_if<T>(&found->second);
  if (value == nullptr)
    refuse(format_text("Attribute name and type don't match for {}", quote(name)), OrtErrorCode::Fail);
  return *value;
}

template <class T>
void publish_numbers(const OrtKernelInfo* handle, const char* name, T* buffer, size_t* size) {
  const Info info(handle);
  const auto& numbers = attribute<std::vector<T>>(info, name);
  publish_items(numbers.data(), numbers.size(), sizeof(T), buffer, size);
}

const KernelInfoObject::Operand& at(const std::vector<KernelInfoObject::Operand>& operands, size_t index) {
  if (index >= operands.size())
    refuse(format_text("::OrtKernelInfo index is out of bounds: {} of {}", index, operands.size()));
  return operands[index];
}

void publish_type(const KernelInfoObject::Operand& operand, OrtTypeInfo** out) {
  if (operand.type.kind() == Kind::None)
    refuse("::OrtKernelInfo operand does not have a type", OrtErrorCode::InvalidGraph);
  publish_declared_type(operand.type, "", out);
}

}  // namespace

void CopyKernelInfo(const OrtKernelInfo* info, OrtKernelInfo** out) {
  publish(out, Info(info).share());
}

void ReleaseKernelInfo(OrtKernelInfo* info) {
  release<KernelInfoObject>(info);
}

void KernelInfoGetAttribute_float(const OrtKernelInfo* info, const char* name, float* out) {
  result(out) = attribute<float>(Info(info), name);
}

void KernelInfoGetAttribute_int64(const OrtKernelInfo* info, const char* name, int64_t* out) {
  result(out) = attribute<int64_t>(Info(info), name);
}

void KernelInfoGetAttribute_string(const OrtKernelInfo* info, const char* name, char* buffer, size_t* size) {
  publish_sized(attribute<std::string>(Info(info), name), buffer, size);
}

void KernelInfoGetAttribute_tensor(const OrtKernelInfo* info, const char* name, OrtAllocator* allocator,
                                   OrtValue** out) {
  publish_copy(attribute<Tensor>(Info(info), name), allocator, out);
}

void KernelInfoGetAttributeArray_float(const OrtKernelInfo* info, const char* name, float* buffer, size_t* size) {
  publish_numbers(info, name, buffer, size);
}

void KernelInfoGetAttributeArray_int64(const OrtKernelInfo* info, const char* name, int64_t* buffer, size_t* size) {
  publish_numbers(info, name, buffer, size);
}

void KernelInfoGetAttributeArray_string(const OrtKernelInfo* handle, const char* name, OrtAllocator* allocator,
                                        char*** out, size_t* size) {
  const Info info(handle);
  const auto& texts = attribute<Strings>(info, name);
  result(size) = texts.size();
  if (out == nullptr) return;
  const Allocator source(allocator);
  std::vector<Allocator::Owned<char>> copies;
  for (const std::string& text : texts) copies.push_back(source.copy(text));
  *out = source.allocate<char*>(copies.size()).release();
  std::ranges::transform(copies, *out, [](Allocator::Owned<char>& copy) { return copy.release(); });
}

void KernelInfo_GetInputCount(const OrtKernelInfo* info, size_t* out) {
  result(out) = Info(info)->inputs.size();
}

void KernelInfo_GetOutputCount(const OrtKernelInfo* info, size_t* out) {
  result(out) = Info(info)->outputs.size();
}

void KernelInfo_GetInputName(const OrtKernelInfo* info, size_t index, char* buffer, size_t* size) {
  publish_sized(at(Info(info)->inputs, index).name, buffer, size);
}

void KernelInfo_GetOutputName(const OrtKernelInfo* info, size_t index, char* buffer, size_t* size) {
  publish_sized(at(Info(info)->outputs, index).name, buffer, size);
}

void KernelInfo_GetInputTypeInfo(const OrtKernelInfo* info, size_t index, OrtTypeInfo** out) {
  publish_type(at(Info(info)->inputs, index), out);
}

void KernelInfo_GetOutputTypeInfo(const OrtKernelInfo* info, size_t index, OrtTypeInfo** out) {
  publish_type(at(Info(info)->outputs, index), out);
}

void KernelInfoGetConstantInput_tensor(const OrtKernelInfo* handle, size_t index, int* is_constant,
                                       const OrtValue** out) {
  const Info info(handle);
  result(out) = index < info->inputs.size() ? info->inputs[index].constant_handle : nullptr;
  result(is_constant) = *out != nullptr ? 1 : 0;
}

void KernelInfo_GetNodeName(const OrtKernelInfo* info, char* buffer, size_t* size) {
  publish_sized(Info(info)->node_name, buffer, size);
}

void KernelInfo_GetOperatorDomain(const OrtKernelInfo* info, char* buffer, size_t* size) {
  publish_sized(Info(info)->domain, buffer, size);
}

void KernelInfo_GetOperatorType(const OrtKernelInfo* info, char* buffer, size_t* size) {
  publish_sized(Info(info)->op_type, buffer, size);
}

void KernelInfo_GetOperatorSinceVersion(const OrtKernelInfo* info, int* out) {
  result(out) = Info(info)->since_version;
}

void KernelInfo_GetLogger(const OrtKernelInfo* info, const OrtLogger** out) {
  result(out) = Info(info)->logger;
}

void KernelInfo_GetConfigEntries(const OrtKernelInfo* info, OrtKeyValuePairs** out) {
  publish_key_values(Info(info)->host->config, out);
}

void KernelInfo_GetEp(const OrtKernelInfo* info, const OrtEp** out) {
  result(out) = Info(info)->host->ep.get();
  if (*out == nullptr) refuse("the kernel is not a plug-in's");
}

void KernelInfoGetAllocator(const OrtKernelInfo* handle, OrtMemType type, OrtAllocator** out) {
  const Info info(handle);
  const bool is_on_device = type == OrtMemType::Default && info->host->memory;
  result(out) = is_on_device ? info->host->allocator.get() : built_in_allocator(OrtAllocatorType::Device);
}

}  // namespace ferrule::ort
