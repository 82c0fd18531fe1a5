#include "cli/terminal.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <mutex>

#include "os/console.h"

namespace ferrule::cli {
namespace {

const char* const kEraseLine = "\r\x1b[K";

void print_message(std::string_view label, std::string_view message) {
  std::string text = fmt::format("{}{}: ", os::errors_go_to_terminal() ? kEraseLine : "", label);
  while (!message.empty()) {
    const std::string_view line = message.substr(0, message.find('\n'));
    text += printable(line) + '\n';
    message.remove_prefix(std::min(line.size() + 1, message.size()));
  }
  std::fputs(text.c_str(), stderr);
}

// The columns that printable text takes on a terminal.
std::size_t display_width(const std::string& text) {
  std::size_t width = 0;
  const auto* at = reinterpret_cast<const utf8proc_uint8_t*>(text.c_str());
  for (utf8proc_int32_t code_point = 0; *at != 0; width += utf8proc_charwidth(code_point)) {
    at += std::max<utf8proc_ssize_t>(utf8proc_iterate(at, -1, &code_point), 1);
  }
  return width;
}

}  // namespace

void print_note(std::string_view message) {
  print_message("note", message);
}

void print_error(std::string_view message) {
  print_message("error", message);
}

void print_table(std::string_view title, const Table& rows) {
  if (rows.empty()) return;
  // One very long name must not push every other row off the screen.
  constexpr std::size_t kWidestColumn = 48;
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      widths[i] = std::clamp(display_width(printable(row[i])), widths[i], kWidestColumn);
    }
  }
  fmt::print("{}\n", printable(title));
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = printable(row[i]);
      line.append("  ").append(cell).append(widths[i] - std::min(widths[i], display_width(cell)), ' ');
    }
    fmt::print("{}\n", line.erase(line.find_last_not_of(' ') + 1));
  }
}

void print_values(std::string_view title, const List<ValueInfo>& values) {
  Table rows;
  for (const ValueInfo& value : values) rows.push_back({value.name, to_string(value.type)});
  print_table(title, rows);
}

Progress::Progress(std::string activity) : activity_(std::move(activity)) {
  if (os::errors_go_to_terminal()) thread_ = std::jthread([this](const std::stop_token& stop) { draw_until(stop); });
}

void Progress::draw_until(const std::stop_token& stop) const {
  constexpr std::chrono::milliseconds kInterval(300);
  const auto start = std::chrono::steady_clock::now();
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any wake;
  bool drawn = false;
  while (!wake.wait_for(lock, stop, kInterval, [&] { return stop.stop_requested(); })) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const double fraction = fraction_.load(std::memory_order_relaxed);
    const std::string share = fraction < 0 ? "" : fmt::format(", {:.0f}%", 100 * fraction);
    std::fputs(fmt::format("{}{}: {:.1f} s{}", kEraseLine, activity_, elapsed.count(), share).c_str(), stderr);
    drawn = true;
  }
  if (drawn) std::fputs(kEraseLine, stderr);
}

ProgressBar::ProgressBar(std::size_t done, std::size_t total) {
  if (!os::errors_go_to_terminal()) return;
  constexpr std::size_t kWidth = 30;
  const std::string filled(kWidth * done / total, '#');
  std::fputs(fmt::format("{}[{:.<{}}] {}/{}", kEraseLine, filled, kWidth, done, total).c_str(), stderr);
}

ProgressBar::~ProgressBar() {
  if (os::errors_go_to_terminal()) std::fputs(kEraseLine, stderr);
}

}  // namespace ferrule::cli
