// What the command says to a person. Results go to stdout; notes, errors and progress go to stderr.
#pragma once

#include <atomic>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "cli/npy/message.h"
#include "ferrule/model_info.h"

namespace ferrule::cli {

void print_note(std::string_view message);
void print_error(std::string_view message);

using Table = std::vector<std::vector<std::string>>;

// A title, then the rows, indented and aligned. Prints nothing where there are no rows.
void print_table(std::string_view title, const Table& rows);
void print_values(std::string_view title, const List<ValueInfo>& values);

// While it lives, shows what is going on and for how long, if stderr is a terminal and the work is not over at once.
class Progress {
 public:
  explicit Progress(std::string activity);
  void set_fraction(double done) { fraction_.store(done, std::memory_order_relaxed); }

 private:
  void draw_until(const std::stop_token& stop) const;

  std::string activity_;
  std::atomic<double> fraction_ = -1;
  std::jthread thread_;
};

// While it lives, shows how many of `total` items are done, if stderr is a terminal.
class ProgressBar {
 public:
  ProgressBar(std::size_t done, std::size_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();
};

}  // namespace ferrule::cli
