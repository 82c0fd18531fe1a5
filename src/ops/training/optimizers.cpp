// One step of Adagrad, Adam or Momentum.
#include <cmath>

#include "ops/families.h"
#include "ops/nn/scratch.h"

namespace ferrule {
namespace {

// The inputs are the learning rate, the step count, and then a list each of parameters, of gradients and of every
// kind of state. The outputs are the lists of parameters and states.
class Optimizer : public Operator {
 public:
  Optimizer(const Node& node, size_t states)
      : states_(states),
        count_(node.outputs().size() / (1 + states)),
        decay_(node.attributes.get<float>("norm_coefficient")) {
    require(node.outputs().size() == count_ * (1 + states) && node.inputs().size() == 2 + count_ * (2 + states),
            "expected 2 inputs, and {} inputs and {} outputs for each parameter, found {} and {} in all", 2 + states,
            1 + states, node.inputs().size(), node.outputs().size());
  }

  void infer_types(const Inference& node) const final {
    constexpr DTypeSet kTypes{DType::Float32, DType::Float64};
    node.check_dtype(0, kTypes);
    node.check_dtype(1, DType::Int64);
    for (size_t input = 2; input < node.input_count(); ++input) node.check_dtype(input, kTypes);
    for (size_t output = 0; output < node.output_count(); ++output)
      node.set_dtype(output, node.dtype(source_of(output)));
  }

  void infer_shapes(const Inference& node) const final {
    node.check_scalar(0);
    node.check_scalar(1);
    for (size_t input = 2; input < node.input_count(); ++input)
      node.check_dims(input, node.dims(2 + (input - 2) % count_));
    for (size_t output = 0; output < node.output_count(); ++output) node.set_dims(output, node.dims(source_of(output)));
  }

  void run(const Call& call) const final {
    const double steps = to_doubles(call.input(1))[0];
    const double rate = to_doubles(call.input(0))[0] * rate_factor(steps);
    for (size_t parameter = 0; parameter < count_; ++parameter) {
      const Tensor gradients = in_dtype(call.input(2 + count_ + parameter), DType::Float64);
      std::vector<Tensor> lists;
      for (size_t list = 0; list <= states_; ++list)
        lists.push_back(converted(call.input(source_of(list * count_ + parameter)), DType::Float64));
      for (size_t i = 0; i < gradients.size(); ++i) {
        double& x = lists[0].data<double>()[i];
        update({rate, steps, decay_ * x + gradients.data<double>()[i]}, x, lists[1].data<double>()[i],
               lists.back().data<double>()[i]);
      }
      for (size_t list = 0; list <= states_; ++list) convert(lists[list], call.output(list * count_ + parameter));
    }
  }

 protected:
  struct Step {
    double rate;
    double steps;
    double gradient;  // with the weight decay
  };

  virtual double rate_factor(double /*steps*/) const { return 1; }
  // With one kind of state, the last two arguments are the same.
  virtual void update(const Step& step, double& x, double& velocity, double& squares) const = 0;

 private:
  size_t source_of(size_t output) const { return 2 + output + (output < count_ ? 0 : count_); }

  size_t states_;
  size_t count_;
  double decay_;
};

class Adagrad final : public Optimizer {
 public:
  explicit Adagrad(const Node& node)
      : Optimizer(node, 1),
        slowing_(node.attributes.get<float>("decay_factor")),
        epsilon_(node.attributes.get<float>("epsilon")) {}

 private:
  double rate_factor(double steps) const override { return 1 / (1 + steps * slowing_); }

  void update(const Step& step, double& x, double& /*velocity*/, double& squares) const override {
    squares += step.gradient * step.gradient;
    x -= step.rate * step.gradient / (std::sqrt(squares) + epsilon_);
  }

  double slowing_;
  double epsilon_;
};

class Adam final : public Optimizer {
 public:
  explicit Adam(const Node& node)
      : Optimizer(node, 2),
        alpha_(node.attributes.get<float>("alpha")),
        beta_(node.attributes.get<float>("beta")),
        epsilon_(node.attributes.get<float>("epsilon")),
        shrinking_(node.attributes.get<float>("norm_coefficient_post")) {}

 private:
  double rate_factor(double steps) const override {
    return steps > 0 ? std::sqrt(1 - std::pow(beta_, steps)) / (1 - std::pow(alpha_, steps)) : 1;
  }

  void update(const Step& step, double& x, double& velocity, double& squares) const override {
    velocity = alpha_ * velocity + (1 - alpha_) * step.gradient;
    squares = beta_ * squares + (1 - beta_) * step.gradient * step.gradient;
    x = (1 - shrinking_) * (x - step.rate * velocity / (std::sqrt(squares) + epsilon_));
  }

  double alpha_;
  double beta_;
  double epsilon_;
  double shrinking_;
};

class Momentum final : public Optimizer {
 public:
  explicit Momentum(const Node& node)
      : Optimizer(node, 1),
        alpha_(node.attributes.get<float>("alpha")),
        beta_(node.attributes.get<float>("beta")),
        looks_ahead_(node.attributes.choice<bool>("mode", {"standard", "nesterov"})) {}

 private:
  void update(const Step& step, double& x, double& velocity, double& /*squares*/) const override {
    velocity = alpha_ * velocity + (step.steps > 0 ? beta_ : 1) * step.gradient;
    x -= step.rate * (looks_ahead_ ? step.gradient + alpha_ * velocity : velocity);
  }

  double alpha_;
  double beta_;
  bool looks_ahead_;
};

constexpr const char* kDomain = "ai.onnx.preview.training";
}  // namespace

OperatorFamily optimizer_operators() {
  return {
      {.name = "Adagrad",
       .domain = kDomain,
       .inputs = {5, kVariadic},
       .outputs = {2, kVariadic},
       .make = make<Adagrad>,
       .attributes = {"decay_factor:float=0 epsilon:float=1e-06 norm_coefficient:float=0"}},
      {.name = "Adam",
       .domain = kDomain,
       .inputs = {6, kVariadic},
       .outputs = {3, kVariadic},
       .make = make<Adam>,
       .attributes = {"alpha:float=0.9 beta:float=0.999 epsilon:float=1e-06 norm_coefficient:float=0",
                      "norm_coefficient_post:float=0"}},
      {.name = "Momentum",
       .domain = kDomain,
       .inputs = {5, kVariadic},
       .outputs = {2, kVariadic},
       .make = make<Momentum>,
       .attributes = {"alpha:float! beta:float! mode:standard|nesterov! norm_coefficient:float!"}},
  };
}

}  // namespace ferrule
