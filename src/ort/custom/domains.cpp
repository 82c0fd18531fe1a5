#include "ort/custom/domains.h"

#include "ort/foreign.h"
#include "ort/options.h"
#include "os/library.h"
#include "session/placing.h"

namespace ferrule::ort {
namespace {

using Role = OrtCustomOpInputOutputCharacteristic;

// The functions that describe one side. Those that the struct is too old for are null.
struct SideFunctions {
  decltype(OrtCustomOp::GetInputTypeCount) count;
  decltype(OrtCustomOp::GetInputType) type;
  decltype(OrtCustomOp::GetInputCharacteristic) role;
  decltype(OrtCustomOp::GetVariadicInputMinArity) least_repeats;
  decltype(OrtCustomOp::GetVariadicInputHomogeneity) is_homogeneous;
};

CustomOp::Side read_side(const OrtCustomOp* op, const SideFunctions& get, const char* what) {
  CustomOp::Side side;
  for (size_t index = 0, count = required(get.count, "a function of the operator")(op); index < count; ++index) {
    if (side.is_variadic())
      refuse(format_text("Only the last {} to a custom op may be marked variadic.", what), OrtErrorCode::Fail);
    const ONNXTensorElementDataType type = required(get.type, "a function of the operator")(op, index);
    side.operands.push_back({type == ONNXTensorElementDataType::Undefined ? DType::Undefined : dtype_from(type),
                             get.role != nullptr ? get.role(op, index) : Role::Required});
  }
  if (side.is_variadic() && get.least_repeats != nullptr)
    side.least_repeats = static_cast<size_t>(std::max(get.least_repeats(op), 0));
  if (side.is_variadic() && get.is_homogeneous != nullptr) side.is_homogeneous = get.is_homogeneous(op) != 0;
  return side;
}

std::shared_ptr<const CustomOp> read_operator(const OrtCustomOp* c) {
  using Op = OrtCustomOp;
  if (handles::is_handle(c)) refuse("expected an OrtCustomOp, found a handle of another type");
  auto op = std::make_shared<CustomOp>();
  op->c = c;
  op->name = required(required(c->GetName, "the operator's GetName")(c), "the operator's name");
  op->provider = text_or_empty(c->GetExecutionProviderType != nullptr ? c->GetExecutionProviderType(c) : nullptr);
  if (op->provider.empty()) op->provider = kCpuProvider;
  op->inputs = read_side(
      c,
      {c->GetInputTypeCount, c->GetInputType, member_since(8, c, &Op::GetInputCharacteristic),
       member_since(14, c, &Op::GetVariadicInputMinArity), member_since(14, c, &Op::GetVariadicInputHomogeneity)},
      "input");
  op->outputs = read_side(
      c,
      {c->GetOutputTypeCount, c->GetOutputType, member_since(8, c, &Op::GetOutputCharacteristic),
       member_since(14, c, &Op::GetVariadicOutputMinArity), member_since(14, c, &Op::GetVariadicOutputHomogeneity)},
      "output");
  if (const auto memory_type = member_since(13, c, &Op::GetInputMemoryType)) {
    for (size_t index = 0; index < op->inputs.operands.size(); ++index)
      op->inputs.operands[index].is_on_host = memory_type(c, index) != OrtMemType::Default;
  }
  op->infer = member_since(17, c, &Op::InferOutputShapeFn);
  if (const auto first = member_since(17, c, &Op::GetStartVersion)) op->first_opset = first(c);
  if (const auto last = member_since(17, c, &Op::GetEndVersion)) op->last_opset = last(c);
  return op;
}

void register_with(OrtSessionOptions* options, void* library, const char* function) {
  const auto found = reinterpret_cast<RegisterCustomOpsFn>(os::find_symbol(library, function));
  if (found == nullptr) refuse(format_text("Failed to get symbol {}", escape(function)), OrtErrorCode::Fail);
  call_foreign(function, [&] { return found(options, &api_base()); });
}

void* register_library(OrtSessionOptions* options, const std::filesystem::path& path) {
  check_handle<SessionOptionsObject>(options);
  void* library = load_library(path);
  register_with(options, library, "RegisterCustomOps");
  return library;
}

}  // namespace

const CustomOp::Operand* CustomOp::Side::at(size_t index) const {
  return index < operands.size() ? &operands[index] : is_variadic() ? &operands.back() : nullptr;
}

void CreateCustomOpDomain(const char* name, OrtCustomOpDomain** out) {
  auto domain = std::make_shared<DomainObject>();
  domain->name = required(name, "the name");
  publish(out, std::move(domain));
}

void ReleaseCustomOpDomain(OrtCustomOpDomain* domain) {
  release<DomainObject>(domain);
}

// The struct stays the caller's, and must outlive the sessions that use it.
void CustomOpDomain_Add(OrtCustomOpDomain* domain, const OrtCustomOp* op) {
  check_handle<DomainObject>(domain);
  std::shared_ptr<const CustomOp> described = read_operator(required(op, "the operator"));
  // The caller may close its library while a session still runs the operator.
  os::pin_library_at(reinterpret_cast<const void*>(op->GetName));
  Locked<DomainObject>(domain)->operators.push_back(std::move(described));
}

void AddCustomOpDomain(OrtSessionOptions* options, OrtCustomOpDomain* domain) {
  std::shared_ptr<DomainObject> shared = Pin<DomainObject>(domain).share();
  Locked<SessionOptionsObject>(options)->domains.push_back(std::move(shared));
}

void RegisterCustomOpsLibrary(OrtSessionOptions* options, const char* path, void** library) {
  void*& handle = result(library);
  handle = register_library(options, required(path, "the path"));
}

void RegisterCustomOpsLibrary_V2(OrtSessionOptions* options, const PathChar* path) {
  register_library(options, required(path, "the path"));
}

void RegisterCustomOpsUsingFunction(OrtSessionOptions* options, const char* function) {
  check_handle<SessionOptionsObject>(options);
  register_with(options, nullptr, required(function, "the function's name"));
}

}  // namespace ferrule::ort
