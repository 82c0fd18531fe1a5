#include "ort/threads.h"

#include <charconv>
#include <ranges>

#include "base/text.h"
#include "ort/slots.h"

namespace ferrule::ort {
namespace {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (const auto& part : std::views::split(text, separator)) parts.emplace_back(part.begin(), part.end());
  return parts;
}

ThreadSetup::Join start_thread(const ThreadHooks& hooks, std::function<void()> body) {
  const auto shared = std::make_shared<std::function<void()>>(std::move(body));
  const auto run = [](void* function) { (*static_cast<std::function<void()>*>(function))(); };
  const OrtCustomHandleType* thread = hooks.create(hooks.context, run, shared.get());
  if (thread == nullptr) refuse("custom_create_thread_fn returned invalid handle.", OrtErrorCode::Fail);
  return [join = hooks.join, thread, shared] { join(thread); };
}

// Each task counts as one item of work.
void report_job(const OrtThreadPoolCallbacksConfig& to, int64_t count, Workers::Task task,
                FunctionRef<void(Workers::Task)> run) {
  struct Item {
    const OrtThreadPoolCallbacksConfig* to = nullptr;
    void* data = nullptr;
    bool has_started = false;

    ~Item() {
      if (to != nullptr && !has_started && to->on_abandon != nullptr) to->on_abandon(to->user_context, data);
    }
  };
  std::vector<Item> items(static_cast<size_t>(count));
  for (Item& item : items) {
    item.to = &to;
    item.data = to.on_enqueue != nullptr ? to.on_enqueue(to.user_context) : nullptr;
  }
  run([&](int64_t index, int worker) {
    Item& item = items[static_cast<size_t>(index)];
    item.has_started = true;
    if (to.on_start_work != nullptr) to.on_start_work(to.user_context, item.data);
    const std::unique_ptr<Item, void (*)(Item*)> stop(&item, [](Item* done) {
      if (done->to->on_stop_work != nullptr) done->to->on_stop_work(done->to->user_context, done->data);
    });
    task(index, worker);
  });
}

}  // namespace

std::vector<std::vector<int>> parse_affinities(std::string_view text) {
  constexpr int kMostProcessors = 4096;
  const auto check = [&](bool holds) {
    if (!holds)
      refuse("Failed to read affinities: expected a list such as 1,2;3-4, where the first processor is 1, found " +
             quote(text));
  };
  const auto processor = [&](std::string_view digits) {
    int number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    check(error == std::errc() && end == digits.data() + digits.size() && number >= 1 && number <= kMostProcessors);
    return number - 1;
  };
  std::vector<std::vector<int>> lists;
  for (const std::string_view list : split(text, ';')) {
    std::vector<int>& cpus = lists.emplace_back();
    for (const std::string_view range : split(list, ',')) {
      const std::vector<std::string_view> ends = split(range, '-');
      check(!ends.empty() && ends.size() <= 2 && processor(ends.front()) <= processor(ends.back()));
      for (int cpu = processor(ends.front()); cpu <= processor(ends.back()); ++cpu) cpus.push_back(cpu);
    }
    check(!cpus.empty());
  }
  check(!lists.empty());
  return lists;
}

ThreadSetup thread_setup(const ThreadHooks& hooks, int threads, const OrtThreadPoolCallbacksConfig* callbacks) {
  ThreadSetup setup;
  if (hooks.create != nullptr) {
    if (hooks.join == nullptr) refuse("custom join thread function not set");
    setup.start = [hooks](std::function<void()> body) { return start_thread(hooks, std::move(body)); };
  }
  // As in ONNX Runtime, they count only together with a number of threads.
  if (!hooks.affinities.empty() && threads > 1) setup.affinities = parse_affinities(hooks.affinities);
  if (callbacks != nullptr) {
    setup.around_job = [to = *callbacks](int64_t count, Workers::Task task, FunctionRef<void(Workers::Task)> run) {
      report_job(to, count, task, run);
    };
  }
  return setup;
}

}  // namespace ferrule::ort
