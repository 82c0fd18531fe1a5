#include "ops/families.h"
#include "ops/listed.h"
#include "ops/tensor/indexing.h"

namespace ferrule {
namespace {

class Gathering : public Operator {
 public:
  void infer_types(const Inference& node) const final {
    node.check_dtype(1, types::kIndices);
    node.set_dtype(0, node.dtype(0));
  }
};

class Gather final : public Gathering {
 public:
  explicit Gather(const Node& node) : axis_(node.attributes.get<int64_t>("axis")) {}

  void infer_shapes(const Inference& node) const override {
    Dims output = node.dims(0);
    const auto position = output.erase(output.begin() + static_cast<int64_t>(checked_axis(axis_, output.size())));
    output.insert(position, node.dims(1).begin(), node.dims(1).end());
    node.set_dims(0, std::move(output));
  }

  void run(const Call& call) const override {
    const TensorView& data = call.input(0);
    const size_t axis = checked_axis(axis_, data.rank());
    take(data, axis, call.input(1), call.output(), call.workers());
  }

 private:
  int64_t axis_;
};

class GatherElements final : public Gathering {
 public:
  explicit GatherElements(const Node& node) : axis_(node.attributes.get<int64_t>("axis")) {}

  void infer_shapes(const Inference& node) const override {
    if (node.input(0).dims && node.input(1).dims) check_element_indices(node.dims(0), node.dims(1), axis_);
    if (node.input(1).dims) node.set_dims(0, node.dims(1));
  }

  void run(const Call& call) const override {
    gather_elements(call.input(0), call.input(1), axis_, call.output(), call.workers());
  }

 private:
  int64_t axis_;
};

class GatherND final : public Gathering {
 public:
  explicit GatherND(const Node& node) : batch_rank_(node.attributes.get<int64_t>("batch_dims")) {}

  void infer_shapes(const Inference& node) const override {
    if (auto output = dims_of_slices(node.dims(0), node.dims(1), batch_rank_)) node.set_dims(0, std::move(*output));
  }

  void run(const Call& call) const override {
    gather_slices(find_slices(call.input(0), call.input(1), batch_rank_), call.input(0), call.output(), call.workers());
  }

 private:
  int64_t batch_rank_;
};

}  // namespace

OperatorFamily gather_operators() {
  return {
      {.name = "Gather", .inputs = {2}, .make = make<Gather>, .attributes = {"axis:int=0"}},
      {.name = "GatherElements",
       .since = 11,
       .inputs = {2},
       .traits = kAnyRank,
       .make = if_listed("GatherElements", make<GatherElements>),
       .attributes = {"axis:int=0"}},
      {.name = "GatherND",
       .since = 11,
       .inputs = {2},
       .make = if_listed("GatherND", make<GatherND>),
       .attributes = {"batch_dims:int=0@12+"}},
  };
}

}  // namespace ferrule
