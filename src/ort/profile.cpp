#include "ort/profile.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <nlohmann/json.hpp>

#include "ort/env.h"
#include "os/file.h"
#include "os/system.h"

namespace ferrule::ort {
namespace {

// A model's names need not be valid UTF-8.
std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <class Duration>
std::string microseconds(Duration duration) {
  return std::to_string(std::chrono::duration_cast<std::chrono::microseconds>(duration).count());
}

// "<prefix>_2030-01-31_23-59-59_123456.json"
std::string file_name(const std::string& prefix, std::chrono::system_clock::time_point time) {
  const std::tm local = os::local_time(std::chrono::system_clock::to_time_t(time));
  std::array<char, 64> date{};
  std::strftime(date.data(), date.size(), "_%Y-%m-%d_%H-%M-%S_", &local);
  return prefix + date.data() + microseconds(time.time_since_epoch() % std::chrono::seconds(1)) + ".json";
}

void write_whole(const std::string& path, const std::string& text) {
  const std::filesystem::path partial = path + ".partial";
  std::FILE* file = os::open_stream(partial, os::Access::Write);
  bool is_written = file != nullptr && std::fwrite(text.data(), 1, text.size(), file) == text.size();
  if (file != nullptr && std::fclose(file) != 0) is_written = false;
  std::error_code error(errno, std::generic_category());
  if (is_written) std::filesystem::rename(partial, path, error);
  if (is_written && !error) return;
  const std::string cause = error.message();
  std::filesystem::remove(partial, error);
  refuse("cannot write the profile " + json_string(path) + ": " + cause, OrtErrorCode::Fail);
}

}  // namespace

void Profile::add_step(const StepTiming& step) {
  const std::scoped_lock lock(mutex_);
  if (is_recording_ && events_.size() < kMaxEvents) events_.push_back({step, os::thread_id()});
}

void Profile::add_phase(const char* name, Clock::time_point start) {
  add_step({.node = name, .start = start, .duration = Clock::now() - start});
}

std::string Profile::to_json(const Event& event) const {
  const StepTiming& step = event.step;
  // Rounding both ends, rather than the length, keeps sums right when steps take less than a microsecond.
  const auto tick = [&](Clock::time_point time) {
    return std::chrono::floor<std::chrono::microseconds>(time - origin_);
  };
  const std::string timing = R"("ph":"X","pid":)" + std::to_string(os::process_id()) + R"(,"tid":)" +
                             std::to_string(event.thread) + R"(,"ts":)" + microseconds(step.start - origin_) +
                             R"(,"dur":)" + microseconds(tick(step.start + step.duration) - tick(step.start));
  if (step.op.empty()) return R"({"cat":"Session","name":)" + json_string(step.node) + ',' + timing + R"(,"args":{}})";
  return R"({"cat":"Node","name":)" + json_string((step.node.empty() ? step.op : step.node) + "_kernel_time") + ',' +
         timing + R"(,"args":{"op_name":)" + json_string(step.op) + R"(,"kernel":)" + json_string(step.kernel) +
         R"(,"provider":)" + json_string(kCpuProvider) + "}}";
}

std::string Profile::finish() {
  const std::scoped_lock lock(mutex_);
  if (!is_recording_) return "";
  std::string text = "[";
  for (const Event& event : events_) text += (text.size() > 1 ? ",\n" : "\n") + to_json(event);
  text += "\n]\n";
  std::string path = file_name(prefix_, start_time_);
  write_whole(path, text);
  is_recording_ = false;
  std::vector<Event>().swap(events_);
  return path;
}

}  // namespace ferrule::ort
