#include "passes/declines.h"

#include <algorithm>
#include <set>
#include <utility>

namespace ferrule::passes {
namespace {

thread_local DeclineLog* current_log = nullptr;

}  // namespace

DeclineLog::DeclineLog() : outer_(std::exchange(current_log, this)) {}

DeclineLog::~DeclineLog() {
  current_log = outer_;
}

DeclineLog* DeclineLog::current() {
  return current_log;
}

void DeclineLog::note_decline(std::string_view rewrite, const Node& node, std::string_view reason) {
  entries_.push_back({node.output(), {std::string(rewrite), to_string(node), std::string(reason)}});
}

void DeclineLog::note_replaced(const Node& node) {
  entries_.push_back({node.output(), {}});
}

std::vector<Decline> DeclineLog::declines() const {
  std::vector<Decline> found;
  std::set<std::pair<const Edge*, std::string_view>> seen;
  for (auto entry = entries_.rbegin(); entry != entries_.rend(); ++entry) {
    const bool is_last = seen.emplace(entry->output.get(), entry->decline.rewrite).second;
    if (is_last && !seen.contains({entry->output.get(), ""})) found.push_back(entry->decline);
  }
  std::ranges::reverse(found);
  return found;
}

void note_decline(std::string_view rewrite, const Node& node, std::string_view reason) {
  if (current_log != nullptr) current_log->note_decline(rewrite, node, reason);
}

}  // namespace ferrule::passes
