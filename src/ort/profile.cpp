#include "ort/profile.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <ctime>
#include <nlohmann/json.hpp>

#include "ort/env.h"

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
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm local{};
  localtime_r(&seconds, &local);
  std::array<char, 64> date{};
  std::strftime(date.data(), date.size(), "_%Y-%m-%d_%H-%M-%S_", &local);
  return prefix + date.data() + microseconds(time.time_since_epoch() % std::chrono::seconds(1)) + ".json";
}

void write_whole(const std::string& path, const std::string& text) {
  const std::string partial = path + ".partial";
  std::FILE* file = std::fopen(partial.c_str(), "wbe");
  if (file != nullptr) {
    const bool is_written = std::fwrite(text.data(), 1, text.size(), file) == text.size();
    if (std::fclose(file) == 0 && is_written && std::rename(partial.c_str(), path.c_str()) == 0) return;
  }
  const int cause = errno;
  std::remove(partial.c_str());
  refuse("cannot write the profile " + json_string(path) + ": " + std::generic_category().message(cause),
         OrtErrorCode::Fail);
}

}  // namespace

void Profile::add_step(const StepTiming& step) {
  const std::scoped_lock lock(mutex_);
  if (is_recording_ && events_.size() < kMaxEvents) events_.push_back({step, gettid()});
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
  const std::string timing = R"("ph":"X","pid":)" + std::to_string(getpid()) + R"(,"tid":)" +
                             std::to_string(event.thread) + R"(,"ts":)" + microseconds(step.start - origin_) +
                             R"(,"dur":)" + microseconds(tick(step.start + step.duration) - tick(step.start));
  if (step.op.empty()) return R"({"cat":"Session","name":)" + json_string(step.node) + ',' + timing + R"(,"args":{}})";
  return R"({"cat":"Node","name":)" + json_string(step.node + "_kernel_time") + ',' + timing +
         R"(,"args":{"op_name":)" + json_string(step.op) + R"(,"kernel":)" + json_string(step.kernel) +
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
