// The steps that turn scores into classes, and labels files.
#include <utf8proc.h>

#include <algorithm>
#include <utility>

#include "base/file.h"
#include "wrap/steps/steps.h"

namespace ferrule::wrapping {
namespace {

constexpr uint64_t kMostLabelBytes = uint64_t{64} << 20;

// Windows saves "Unicode" text so. The first two bytes are the byte-order mark.
std::string from_utf16(std::string_view bytes) try {
  const size_t high = bytes.starts_with('\xFE') ? 0 : 1;
  std::u16string units;
  for (size_t at = 2; at + 1 < bytes.size(); at += 2) {
    units += static_cast<char16_t>(static_cast<uint8_t>(bytes[at + high]) * 256 +
                                   static_cast<uint8_t>(bytes[at + 1 - high]));
  }
  const std::u8string text = std::filesystem::path(units).u8string();
  return {text.begin(), text.end()};
} catch (const std::filesystem::filesystem_error&) {
  refuse("it starts as UTF-16 does, but is not valid UTF-16");
}

std::string read_text(const std::filesystem::path& path) {
  const InputFile file(path);
  if (file.size() > kMostLabelBytes) {
    fail(ErrorCode::LimitExceeded, "{} bytes are over the limit of {}", file.size(), kMostLabelBytes);
  }
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) return from_utf16(text);
  return text.starts_with("\xEF\xBB\xBF") ? text.substr(3) : text;
}

bool is_utf8(const std::string& text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  return text.find('\0') == std::string::npos &&
         utf8proc_decompose(bytes, std::ssize(text), nullptr, 0, UTF8PROC_STABLE) >= 0;
}

// One a line. Blank lines count, except at the end.
Strings read_labels(const std::filesystem::path& path) {
  const std::string text = read_text(path);
  Strings labels;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    std::string& label = labels.emplace_back(text, start, end - start);
    label.erase(label.find_last_not_of(" \t") + 1);
    if (!is_utf8(label)) refuse("line {} is not UTF-8 text: {}", labels.size(), quote(label));
    start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  if (labels.empty()) refuse("it has no labels");
  return labels;
}

// By default the last, less those of size 1 that a global pool leaves. Where the rank is unknown, it is -1.
int64_t class_axis(const Flow& flow, std::optional<double> given) {
  if (given) return static_cast<int64_t>(flow.axis(whole_number(*given, -INT8_MAX, INT8_MAX, "the axis")));
  if (!flow.has_rank) return -1;
  size_t axis = flow.axis(-1);
  while (axis > 1 && flow.sizes[axis].size == 1) --axis;
  return static_cast<int64_t>(axis);
}

int64_t size_along(const Flow& flow, int64_t axis) {
  return flow.has_rank ? flow.sizes[axis].size : -1;
}

}  // namespace

void add_labels(Chain& chain, Arguments& arguments, const Flow& indices, const Flow& scores, int64_t class_count) {
  const std::string path = arguments.take_rest("labels label file names");
  if (path.empty()) return;
  if (std::error_code absent; path.find('=') != std::string::npos && !std::filesystem::exists(path, absent)) {
    refuse("it does not take {}", quote(path));
  }
  const Strings labels =
      with_context([&] { return "cannot read the labels " + quote_path(path); }, [&] { return read_labels(path); });
  if (class_count >= 0 && std::ssize(labels) != class_count) {
    refuse("{} has {} labels, but {} has {} classes", quote_path(path), labels.size(), scores, class_count);
  }
  Flow named = indices;
  named.name = chain.add("Gather", {chain.add.constant(list_tensor(labels)), indices.name});
  named.dtype = DType::String;
  named.role = "labels";
  chain.other_results.push_back(named);
}

void softmax(Chain& chain, Arguments& arguments) {
  Flow& flow = chain.flow;
  flow.require_floats();
  std::optional<double> given = arguments.take_number("axis dim");
  for (const double number : arguments.take_numbers()) {
    if (std::exchange(given, number)) refuse("expected one axis");
  }
  const int64_t axis = class_axis(flow, given);
  if (!given && size_along(flow, axis) == 1) {
    refuse("{} has one class, so every result would be 1; name the axis, as in softmax=0", flow);
  }
  if (chain.opset >= 13 || axis == flow.rank() - 1) return chain.apply("Softmax", {}, {{"axis", axis}});
  // Older opsets would take all the later axes too.
  const size_t last = flow.axis(-1);
  chain.move_axis(flow.axis(axis), last);
  chain.apply("Softmax", {}, {{"axis", static_cast<int64_t>(last)}});
  chain.move_axis(last, flow.axis(axis));
}

void top_k(Chain& chain, Arguments& arguments) {
  const Flow scores = chain.flow;
  if (!types::kNumbers.contains(scores.dtype)) refuse("expected scores, found {}", scores);
  const int64_t axis = class_axis(scores, arguments.take_number("axis dim"));
  std::vector<double> counts = arguments.take_numbers();
  if (const std::optional<double> count = arguments.take_number("k")) counts.push_back(*count);
  if (counts.size() > 1) refuse("expected one count, found {}", counts.size());
  const int64_t count = whole_number(counts.empty() ? 5 : counts.front(), 1, INT32_MAX, "the count");
  const int64_t classes = size_along(scores, axis);
  if (classes >= 0 && count > classes) {
    refuse("expected at least {} scores along axis {}, found {}", count, axis, scores);
  }

  Flow& best = chain.flow;
  if (best.has_rank) best.sizes[axis] = {count, ""};
  best.name = chain.add.fresh_name("scores");
  best.role = "scores";
  const Flow indices{chain.add.fresh_name("indices"), DType::Int64, best.sizes, best.has_rank, {}, "indices"};
  chain.add.node("TopK", {scores.name, chain.add.integers({count})}, {best.name, indices.name}, {{"axis", axis}});
  chain.other_results = {indices};
  add_labels(chain, arguments, indices, scores, classes);
}

}  // namespace ferrule::wrapping
