// Random calls of every served slot, with live, stale, null and wrong-type handles. FERRULE_CALLS and FERRULE_SEED vary
// it. What a caller owns (buffers, arrays and strings) is always valid or null.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <deque>
#include <functional>
#include <map>
#include <random>
#include <semaphore>
#include <set>
#include <string_view>
#include <thread>
#include <typeindex>

#include "allocations.h"
#include "ort/api.h"
#include "settings.h"

extern "C" const ferrule::ort::OrtApiBase* OrtGetApiBase();

namespace ferrule::ort {
namespace {

const OrtApi& api = *OrtGetApiBase()->GetApi(kApiVersion);

template <class T, class... Ts>
constexpr bool kIsOneOf = (std::is_same_v<T, Ts> || ...);
// Their handles are errors once released. Those of the other kinds may be kept alive, to cure mistakes or because they
// are shared.
template <class T>
constexpr bool kDiesOnRelease =
    kIsOneOf<T, OrtKeyValuePairs, OrtSession, OrtValue, OrtSessionOptions, OrtRunOptions, OrtIoBinding,
             OrtModelMetadata, OrtThreadingOptions, OrtArenaCfg, OrtPrepackedWeightsContainer, OrtCustomOpDomain,
             OrtOpAttr, OrtExternalInitializerInfo>;
// Only a kernel or a provider gets one of these, so here every call with one must fail.
template <class T>
constexpr bool kIsLent = kIsOneOf<T, OrtKernelInfo, OrtKernelContext, OrtShapeInferContext, OrtOp, OrtLogger, OrtGraph,
                                  OrtNode, OrtValueInfo>;
template <class T>
constexpr bool kIsHandle = kDiesOnRelease<T> || kIsLent<T> ||
                           kIsOneOf<T, OrtEnv, OrtStatus, OrtMemoryInfo, OrtTypeInfo, OrtTensorTypeAndShapeInfo,
                                    OrtSequenceTypeInfo, OrtMapTypeInfo, OrtOptionalTypeInfo>;

// No size that is passed exceeds the length of an array, and no tensor that those describe exceeds a buffer.
constexpr size_t kLength = 64;
constexpr size_t kBufferWords = 1024;
constexpr size_t kMostHandles = 12;

class Caller {
 public:
  explicit Caller(int64_t seed) : random_(seed) {
    api.GetAllocatorWithDefaultOptions(&allocator_);
// The other slots do not look at their arguments.
#define SLOT(how, result, name, parameters) ADD_##how(name)
#define ADD_Served(name) add(#name, api.name);
#define ADD_Direct ADD_Served
#define ADD_Provider(name)
#define ADD_Absent(name)
#include "ort/slots.inc"
    const OrtEpDevice* const* devices = nullptr;
    size_t count = 0;
    api.GetEpDevices(make<OrtEnv>(api.CreateEnv, OrtLoggingLevel::Warning, ""), &devices, &count);
    device_ = devices[0];
  }
  Caller(const Caller&) = delete;
  Caller& operator=(const Caller&) = delete;
  ~Caller() {
    for (auto& [type, pool] : pools_) {
      for (void* handle : pool.owned) pool.release(handle);
    }
  }

  void call() {
    // Chance alone seldom makes a session, or the input that it takes.
    if (below(100) == 0) load_and_run();
    if (below(20) == 0) make_values();
    const Slot slot = pick(slots_);
    const std::string_view name = slot.name;
    must_fail_ = false;
    is_writing_ = name.ends_with("EnableProfiling") || name == "SetOptimizedModelFilePath";
    scratch<int64_t>()[0] = 0;
    (this->*slot.invoke)(slot);
  }

  size_t reachable_slots = 0;
  std::set<const char*> succeeded;
  int64_t detected = 0;

 private:
  struct Slot {
    const char* name;
    void (*function)();
    void (Caller::*invoke)(const Slot&);
  };
  struct Pool {
    std::deque<void*> owned;
    std::deque<void*> others;  // released, or borrowed
    std::function<void(void*)> release;
  };

  size_t below(size_t limit) { return random_() % limit; }
  template <class Items>
  typename Items::value_type pick(const Items& items) {
    return items.empty() ? typename Items::value_type{} : items[below(items.size())];
  }
  template <class T>
  Pool& pool() {
    return pools_[typeid(T*)];
  }

  static void remember(Pool& pool, void* handle) {
    pool.others.push_back(handle);
    if (pool.others.size() > kMostHandles) pool.others.pop_front();
  }

  template <class T>
  T* keep(T* handle) {
    Pool& kind = pool<std::remove_const_t<T>>();
    if (handle == nullptr) return handle;
    if constexpr (std::is_const_v<T>) {
      remember(kind, const_cast<std::remove_const_t<T>*>(handle));
    } else {
      kind.owned.push_back(handle);
    }
    if (kind.owned.size() > kMostHandles) {
      kind.release(kind.owned.front());
      note_release(kind, kind.owned.front());
    }
    return handle;
  }

  static void note_release(Pool& pool, void* handle) {
    const auto owned = std::ranges::find(pool.owned, handle);
    if (owned == pool.owned.end()) return;
    pool.owned.erase(owned);
    remember(pool, handle);
  }

  template <class T>
  T* handle() {
    Pool& kind = pool<T>();
    const size_t choice = below(20);
    if (choice == 0) return nullptr;
    if (choice > 3 && !kind.owned.empty()) return static_cast<T*>(pick(kind.owned));
    void* chosen = pick(kind.others);
    bool is_bad = kDiesOnRelease<T>;
    if (choice == 1) {
      Pool& other = std::next(pools_.begin(), static_cast<std::ptrdiff_t>(below(pools_.size())))->second;
      chosen = &other == &kind ? this : pick(other.owned);
      is_bad = true;
    }
    must_fail_ |= is_bad && chosen != nullptr;
    return static_cast<T*>(chosen);
  }

  // One for each type. They outlive the call, since a tensor may keep using one.
  template <class T>
  static std::array<T, kLength>& scratch() {
    static std::array<T, kLength> items;
    return items;
  }

  template <class T>
  T argument() {
    using Target = std::remove_cv_t<std::remove_pointer_t<T>>;
    if constexpr (std::is_same_v<T, size_t>) {
      return pick(std::array<size_t, 9>{0, 0, 1, 1, 1, 2, 2, 3, kLength});
    } else if constexpr (std::is_same_v<T, ONNXTensorElementDataType>) {
      return static_cast<T>(pick(std::array{1, 1, 7, 8, 8, 9, 15, 22, 24, 0, 99}));
    } else if constexpr (!std::is_pointer_v<T>) {
      return static_cast<T>(static_cast<int>(below(5)) - 1);
    } else if constexpr (kIsHandle<Target>) {
      return handle<Target>();
    } else {
      return below(30) == 0 ? nullptr : pointer<T, Target>();
    }
  }

  template <class T, class Target>
  T pointer() {
    // A sparse tensor of strings reads its values as pointers.
    static const std::vector<const char*> constant(kBufferWords, "text");
    if constexpr (std::is_same_v<T, const char*>) {
      return is_writing_ ? "/dev/null/cannot be written" : pick(texts_);
    } else if constexpr (std::is_same_v<T, const void*>) {
      return static_cast<T>(constant.data());
    } else if constexpr (std::is_same_v<T, void*>) {
      return reinterpret_cast<char*>(buffer_.data()) + below(2);
    } else if constexpr (std::is_same_v<Target, OrtAllocator>) {
      return below(20) == 0 ? reinterpret_cast<T>(pick(pool<OrtValue>().owned)) : allocator_;
    } else if constexpr (std::is_same_v<T, const OrtEpDevice*>) {
      return device_;
    } else if constexpr (std::is_same_v<T, const OrtHardwareDevice*>) {
      return api.EpDevice_Device(device_);
    } else if constexpr (std::is_same_v<T, RunAsyncCallbackFn>) {
      return [](void*, OrtValue**, size_t, OrtStatus* status) {
        api.ReleaseStatus(status);
        called_back.release();
      };
    } else if constexpr (std::is_same_v<T, OrtLoggingFunction>) {
      return [](void*, OrtLoggingLevel, const char*, const char*, const char*, const char*) {};
    } else if constexpr (std::is_scalar_v<Target>) {
      return array<T, Target>();
    } else {
      return nullptr;
    }
  }

  template <class T, class Item>
  T array() {
    auto& items = scratch<Item>();
    items.fill({});
    // The call may read none of the handles in an array.
    const bool must_fail = must_fail_;
    if constexpr (std::is_const_v<std::remove_pointer_t<T>> || std::is_same_v<Item, const char*>) {
      std::generate_n(items.begin(), 4, [&] { return argument<Item>(); });
    }
    must_fail_ = must_fail;
    return items.data();
  }

  // Takes over what a call put behind one of its arguments.
  template <class T>
  void collect(T out) {
    using Item = std::remove_pointer_t<T>;
    if constexpr (std::is_pointer_v<T> && std::is_pointer_v<Item> && !std::is_const_v<Item>) {
      if (out == nullptr) return;
      if constexpr (kIsHandle<std::remove_cv_t<std::remove_pointer_t<Item>>>) {
        for (size_t i = 0; i < 4; ++i) keep(out[i]);
      } else if constexpr (kIsOneOf<Item, char*, void*, size_t*, char**, OrtValue**>) {
        if (*out != nullptr) free_items(*out);
        // The allocator ignores what is not its own.
        allocator_->Free(allocator_, static_cast<void*>(*out));
      }
    }
  }
  void free_items(void* /*block*/) {}
  void free_items(char** keys) {
    for (int64_t i = std::exchange(scratch<int64_t>()[0], 0); i-- > 0;) allocator_->Free(allocator_, keys[i]);
  }
  void free_items(OrtValue** values) {
    for (size_t i = 0; i < scratch<size_t>()[0]; ++i) keep(values[i]);
  }

  // The arguments are made inside braces, which evaluate in order, so a seed means the same with every compiler.
  struct Invocation {
    template <class Result, class... Parameters>
    Invocation(Caller& caller, const char* name, Result (*slot)(Parameters...), Parameters... arguments) {
      OrtStatus* status = nullptr;
      if constexpr (std::is_same_v<Result, OrtStatus*>) {
        status = slot(arguments...);
        caller.check(name, status);
      } else {
        slot(arguments...);
      }
      if (status != nullptr) return;
      caller.succeeded.insert(name);
      (caller.collect(arguments), ...);
    }
  };

  void check(std::string_view name, OrtStatus* status) {
    if (keep(status) != nullptr) {
      detected += must_fail_ ? 1 : 0;
      return;
    }
    EXPECT_FALSE(must_fail_) << name << " took a stale or wrong-type handle";
    if (name == "RunAsync") called_back.acquire();
  }

  template <class Result, class... Parameters>
  void invoke(const Slot& slot) {
    const auto function = reinterpret_cast<Result (*)(Parameters...)>(slot.function);
    Invocation{*this, slot.name, function, argument<Parameters>()...};
  }

  template <class T>
  void invoke_release(const Slot& slot) {
    T* chosen = handle<T>();
    pool<T>().release(chosen);
    note_release(pool<T>(), chosen);
    succeeded.insert(slot.name);
  }

  template <class Result, class... Parameters>
  void add(const char* name, Result (*function)(Parameters...)) {
    reachable_slots += (kIsLent<std::remove_cv_t<std::remove_pointer_t<Parameters>>> || ...) ? 0 : 1;
    slots_.push_back({name, reinterpret_cast<void (*)()>(function), &Caller::invoke<Result, Parameters...>});
  }

  template <class T>
    requires kIsHandle<T>
  void add(const char* name, void (*function)(T*)) {
    if (!std::string_view(name).starts_with("Release")) return add<void, T*>(name, function);
    pool<T>().release = [function](void* chosen) { function(static_cast<T*>(chosen)); };
    ++reachable_slots;
    slots_.push_back({name, nullptr, &Caller::invoke_release<T>});
  }

  // Keeps the handle that a call gives through its last parameter, if it succeeds.
  template <class T, class Slot, class... Arguments>
  T* make(Slot slot, Arguments... arguments) {
    T* made = nullptr;
    keep(slot(arguments..., &made));
    return keep(made);
  }

  OrtValue* tensor(const std::vector<int64_t>& shape, int type = 1) {
    return make<OrtValue>(api.CreateTensorAsOrtValue, allocator_, shape.data(), shape.size(),
                          static_cast<ONNXTensorElementDataType>(type));
  }

  void make_values() {
    const std::array<const OrtValue*, 2> parts{tensor({1}, 8), tensor({1})};
    make<OrtValue>(api.CreateValue, parts.data(), 2, ONNXType::Map);
    make<OrtValue>(api.CreateValue, &parts[1], 1, ONNXType::Sequence);
    const std::array<int64_t, 2> shape{2, 3};
    make<OrtValue>(api.CreateSparseTensorAsOrtValue, allocator_, shape.data(), 2, ONNXTensorElementDataType::Float);
  }

  void load_and_run() {
    const std::string path = model_path(pick(std::array{"affine", "affine", "sequence", "maps", "optional", "sparse"}));
    auto* session = make<OrtSession>(api.CreateSession, handle<OrtEnv>(), path.c_str(), handle<OrtSessionOptions>());
    const std::array<const char*, 2> names{"x", "y"};
    const OrtValue* input = below(2) == 0 ? tensor({2, 3}) : handle<OrtValue>();
    make<OrtValue>(api.Run, session, handle<OrtRunOptions>(), &names[0], &input, 1, &names[1], 1);
    auto* binding = make<OrtIoBinding>(api.CreateIoBinding, session);
    keep(api.BindInput(binding, "x", input));
    keep(api.BindOutputToDevice(binding, "y", handle<OrtMemoryInfo>()));
    keep(api.RunWithBinding(session, nullptr, binding));
  }

  static inline std::counting_semaphore<> called_back{0};
  const std::vector<const char*> texts_{"x",      "x", "y",   "y",    "w",   "bias", "batch",
                                        "labels", "",  "Cpu", "Cuda", "CPU", "\xff"};
  std::mt19937_64 random_;
  // Tensors borrow it and calls write it. Each pass has its own, so that both make the same calls.
  std::array<uint64_t, kBufferWords> buffer_{};
  OrtAllocator* allocator_ = nullptr;
  const OrtEpDevice* device_ = nullptr;
  std::map<std::type_index, Pool> pools_;
  std::vector<Slot> slots_;
  bool must_fail_ = false;
  bool is_writing_ = false;
};

// Gives the blocks that are in use afterwards.
int64_t make_calls(int64_t calls) {
  {
    Caller caller(setting("FERRULE_SEED", 1));
    for (int64_t i = 0; i < calls && !testing::Test::HasFailure(); ++i) caller.call();
    std::printf("%ld calls: %ld bad handles detected, %zu of %zu reachable slots succeeded\n", calls, caller.detected,
                caller.succeeded.size(), caller.reachable_slots);
    EXPECT_GT(caller.detected, calls / 50);
    EXPECT_GT(caller.succeeded.size(), caller.reachable_slots * 8 / 10);
  }
  return allocations::live_blocks();
}

TEST(RandomCalls, NeitherCrashNorLeak) {
  const int64_t calls = setting("FERRULE_CALLS", 30'000);
  std::FILE* const terminal = std::exchange(stderr, std::fopen("/dev/null", "we"));
  // The first pass fills what is kept for the process, such as shared types. The same calls again must add nothing.
  const int64_t first = make_calls(calls);
  int64_t second = make_calls(calls);
  // RunAsync's threads end a moment after they call back.
  for (int i = 0; i < 100 && second > first; ++i) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    second = allocations::live_blocks();
  }
  std::fclose(std::exchange(stderr, terminal));
  EXPECT_LE(second, first);
}

}  // namespace
}  // namespace ferrule::ort
