// The graph fuzzer's engine, in a process of its own, so that it can be built with sanitizers and can crash.
// It reads one request a line, and answers with one line of fields between tabs:
//
//   operators        "domain,name,first opset,is random,attributes" for each operator that a model can name
//   recipe SEED DIR  writes one of the models of tests/engine/random to DIR/model.onnx
//   evaluate DIR     runs the plain path and writes output_N.pb; gives the kind of each output, or "refused" and why
//   compare DIR      the outcome of each run, the kernels that ran, and the finding
//
// DIR has the layout of ONNX's tests: model.onnx, and test_data_set_N/input_N.pb.
#include <filesystem>
#include <iostream>

#include "base/file.h"
#include "engine/random/generator.h"
#include "ferrule/value_file.h"
#include "fuzz/judge.h"
#include "onnx/reader.h"
#include "session/loading.h"

namespace ferrule::testing {
namespace {

namespace fs = std::filesystem;

std::vector<std::byte> read_model_bytes(const fs::path& folder) {
  const InputFile file(folder / "model.onnx");
  std::vector<std::byte> bytes(file.size());
  file.read(0, bytes);
  return bytes;
}

std::vector<NamedValues> read_runs(const fs::path& folder) {
  const List<ValueInfo> declared = onnx::read_model_info(folder / "model.onnx", default_operators()).inputs;
  std::vector<NamedValues> runs;
  for (fs::path set; fs::exists(set = folder / format_text("test_data_set_{}", runs.size()));) {
    std::vector<NamedValue> inputs;
    for (const ValueInfo& input : declared) {
      inputs.push_back({input.name, read_value(set / format_text("input_{}.pb", inputs.size()), input.type).value});
    }
    runs.emplace_back(std::move(inputs));
  }
  return runs;
}

template <class Words>
std::string joined(const Words& words, char separator) {
  std::string text;
  for (const std::string& word : words) text += separator + word;
  return text.erase(0, 1);
}

Strings list_operators() {
  Strings lines;
  for (const OperatorSpec* spec : default_operators().all()) {
    if (spec->domain == kInternalDomain) continue;
    lines.push_back(format_text("{},{},{},{:d},", spec->domain, spec->name, spec->since, spec->has(kRandom)));
    for (const AttributeSpec& attribute : spec->attributes) lines.back() += " " + to_string(attribute);
  }
  return lines;
}

Strings write_recipe(const std::string& arguments) {
  const std::vector<std::byte> bytes = Generator(std::stoull(arguments)).model().bytes();
  write_file(fs::path(arguments.substr(arguments.find(' ') + 1)) / "model.onnx",
             {reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  return {"written"};
}

Strings evaluate(const fs::path& folder) try {
  Strings kinds;
  for (const NamedValue& output : load_quietly(read_model_bytes(folder), false).run(read_runs(folder).at(0))) {
    write_value(folder / format_text("output_{}.pb", kinds.size()), output);
    const Kind kind = output.value.kind();
    const bool holds_tensors =
        kind == Kind::Sequence && !output.value.items().empty() && output.value.items()[0].kind() == Kind::Tensor;
    kinds.emplace_back(kind == Kind::Tensor ? "tensor" : holds_tensors ? "tensors" : "other");
  }
  return kinds;
} catch (const Error& error) {
  return {"refused", escape(error.what())};
}

Strings compare(const fs::path& folder) {
  const Verdict verdict = judge(read_model_bytes(folder), read_runs(folder));
  return {joined(verdict.runs, ' '), joined(verdict.kernels, '|'), escape(verdict.finding)};
}

Strings answer(const std::string& request) {
  const std::string verb = request.substr(0, request.find(' '));
  const std::string rest = request.substr(std::min(request.size(), verb.size() + 1));
  if (verb == "operators") return list_operators();
  if (verb == "recipe") return write_recipe(rest);
  if (verb == "evaluate") return evaluate(rest);
  require(verb == "compare", "unknown request {}", quote(verb));
  return compare(rest);
}

}  // namespace
}  // namespace ferrule::testing

// An exception that gets this far ends the process, which the fuzzer reports.
int main() {  // NOLINT(bugprone-exception-escape)
  using namespace ferrule::testing;
  for (std::string request; std::getline(std::cin, request);) {
    std::cout << joined(answer(request), '\t') << '\n' << std::flush;
  }
}
