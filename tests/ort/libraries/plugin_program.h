// What the tests' plug-in computes: Add, Mul and Relu on floats. The smaller operand repeats.
#pragma once

#include <algorithm>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "plugin_device.h"

namespace plugin {

using Floats = std::vector<float>;

inline bool is_known(const std::string& op) {
  return op == "Add" || op == "Mul" || op == "Relu";
}

inline Floats floats_in(const OrtValue* value) {
  const auto* first = static_cast<const float*>(readable(value));
  return {first, first + Ort::ConstValue(value).GetTensorTypeAndShapeInfo().GetElementCount()};
}

// A compiled part. Its text is what an EPContext node holds.
struct Program {
  struct Step {
    std::string op, a, b, result;
  };

  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Step> steps;
  std::map<std::string, Floats> constants;

  std::string text() const {
    std::ostringstream out;
    for (const std::string& name : inputs) out << "input " << name << '\n';
    for (const std::string& name : outputs) out << "output " << name << '\n';
    for (const auto& [op, a, b, result] : steps) out << op << ' ' << a << ' ' << b << ' ' << result << '\n';
    for (const auto& [name, values] : constants) {
      for (const float value : values) out << "constant " << name << ' ' << value << '\n';
    }
    return out.str();
  }

  static Program parse(const std::string& text) {
    Program program;
    std::istringstream in(text);
    for (std::string word, name; in >> word >> name;) {
      if (word == "constant") {
        in >> program.constants[name].emplace_back();
      } else if (is_known(word)) {
        Step& step = program.steps.emplace_back(Step{word, name, "", ""});
        in >> step.b >> step.result;
      } else {
        (word == "input" ? program.inputs : program.outputs).push_back(name);
      }
    }
    return program;
  }

  // Every output has the shape of the first input.
  void queue(OrtKernelContext* handle) const {
    const Ort::KernelContext context(handle);
    const Ort::TensorTypeAndShapeInfo first = context.GetInput(0).GetTensorTypeAndShapeInfo();
    std::vector<std::pair<const float*, size_t>> sources;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Ort::ConstValue input = context.GetInput(i);
      if (!is_on_device(input)) throw std::runtime_error("an input is on the host");
      sources.emplace_back(static_cast<const float*>(readable(input)),
                           input.GetTensorTypeAndShapeInfo().GetElementCount());
    }
    std::vector<float*> targets;
    for (size_t i = 0; i < outputs.size(); ++i)
      targets.push_back(static_cast<float*>(readable(context.GetOutput(i, first.GetShape()))));
    static_cast<Device*>(context.GetGPUComputeStream())
        ->add([*this, sources, targets, count = first.GetElementCount()] {
          std::map<std::string, Floats> values = constants;
          for (size_t i = 0; i < inputs.size(); ++i)
            values[inputs[i]].assign(sources[i].first, sources[i].first + sources[i].second);
          for (const Step& step : steps) values[step.result] = compute(step.op, values[step.a], values[step.b], count);
          for (size_t i = 0; i < outputs.size(); ++i) std::ranges::copy(values[outputs[i]], targets[i]);
        });
  }

  static Floats compute(const std::string& op, const Floats& a, const Floats& b, size_t count) {
    Floats result(count);
    for (size_t i = 0; i < count; ++i) {
      const float x = a[i % a.size()];
      const float y = b[i % b.size()];
      result[i] = op == "Add" ? x + y : op == "Mul" ? x * y : std::max(x, 0.0F);
    }
    return result;
  }
};

}  // namespace plugin
