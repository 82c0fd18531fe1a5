// Operators that look categories up in a list.
#include <algorithm>
#include <numeric>

#include "base/convert.h"
#include "ops/families.h"
#include "ops/ml/lists.h"
#include "ops/ml/predictor.h"

namespace ferrule {
namespace {

Tensor default_for(const Attributes& attributes, DType dtype) {
  if (const std::optional<Tensor> given = find_list(attributes, {"default_tensor"})) {
    require(given->dtype() == dtype && given->size() == 1, "default_tensor must be one {}, found {}", dtype, *given);
    return *given;
  }
  if (dtype == DType::String) return Tensor::from({}, {attributes.get<std::string>("default_string")});
  if (types::kFloats.contains(dtype)) return converted(Tensor::scalar(attributes.get<float>("default_float")), dtype);
  return converted(Tensor::scalar(attributes.get<int64_t>("default_int64")), dtype);
}

struct Mapping {
  KeyIndex index;
  Tensor values;
  Tensor fallback;

  Mapping(const Attributes& attributes, const Tensor& keys, const Tensor& targets)
      : index(keys), values(targets), fallback(default_for(attributes, targets.dtype())) {
    require(keys.size() == values.size(), "there are {} keys but {} values", keys.size(), values.size());
  }
};

// LabelEncoder and CategoryMapper. The latter, and the former in version 1, map both ways: the input's type says which.
class Encoder final : public Operator {
 public:
  explicit Encoder(const Node& node) {
    const Attributes& attributes = node.attributes;
    const bool is_mapper = node.op_type == "CategoryMapper";
    if (!is_mapper && node.opset >= 2) {
      mappings_.emplace_back(
          attributes, get_list(attributes, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"}),
          get_list(attributes, {"values_strings", "values_int64s", "values_floats", "values_tensor"}));
      return;
    }
    const Strings texts = attributes.texts(is_mapper ? "cats_strings" : "classes_strings");
    Ints numbers = is_mapper ? attributes.integers("cats_int64s") : Ints(texts.size());
    if (!is_mapper) std::iota(numbers.begin(), numbers.end(), 0);
    const Tensor text_list = list_tensor(texts);
    const Tensor number_list = list_tensor(numbers);
    mappings_.emplace_back(attributes, text_list, number_list);
    mappings_.emplace_back(attributes, number_list, text_list);
  }

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, {mappings_.front().index.keys().dtype(), mappings_.back().index.keys().dtype()});
    node.set_dtype(0, mapping_from(node.dtype(0)).values.dtype());
  }

  void infer_shapes(const Inference& node) const override { node.set_dims(0, node.dims(0)); }

  void run(const Call& call) const override {
    const Mapping& mapping = mapping_from(call.input(0).dtype);
    pick(mapping.values, mapping.index.positions(call.input(0), call.workers()), call.output(),
         mapping.fallback.raw_data());
  }

 private:
  const Mapping& mapping_from(DType dtype) const {
    return mappings_.front().index.keys().dtype() == dtype ? mappings_.front() : mappings_.back();
  }

  std::vector<Mapping> mappings_;
};

class OneHotEncoder final : public Operator {
 public:
  explicit OneHotEncoder(const Node& node)
      : categories_(get_list(node.attributes, {"cats_strings", "cats_int64s"})),
        allows_unknown_(node.attributes.flag("zeros")) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, categories_.keys().dtype() == DType::String ? DType::String : kFeatureTypes);
    node.set_dtype(0, DType::Float32);
  }

  void infer_shapes(const Inference& node) const override {
    Dims dims = node.dims(0);
    dims.emplace_back(static_cast<int64_t>(categories_.keys().size()));
    node.set_dims(0, std::move(dims));
  }

  void run(const Call& call) const override {
    const TensorView& input = call.input(0);
    const Tensor positions = categories_.positions(input, call.workers());
    const std::span<float> output = call.output().span<float>();
    const std::span<const int64_t> found = TensorView(positions).span<int64_t>();
    const size_t width = categories_.keys().size();
    std::ranges::fill(output, 0.0F);
    for (size_t index = 0; index < found.size(); ++index) {
      const int64_t position = found[index];
      if (position != KeyIndex::kAbsent) {
        output[index * width + static_cast<size_t>(position)] = 1;
      } else if (!allows_unknown_) {
        fail(ErrorCode::OutOfRange, "unknown category {}",
             input.dtype == DType::String ? quote(input.data<std::string>()[index])
                                          : std::to_string(to_integers(input)[index]));
      }
    }
  }

 private:
  KeyIndex categories_;
  bool allows_unknown_;
};

}  // namespace

OperatorFamily category_operators() {
  return {
      {.name = "CategoryMapper",
       .domain = kMlDomain,
       .make = make<Encoder>,
       .attributes = {"cats_int64s:ints cats_strings:strings default_int64:int=-1 default_string:string=_Unused"}},
      {.name = "LabelEncoder",
       .domain = kMlDomain,
       .make = make<Encoder>,
       .attributes = {"classes_strings:strings@1 default_float:float=-0@2+ default_int64:int=-1",
                      "default_string:string=_Unused default_tensor:tensor@4+ keys_floats:floats@2+",
                      "keys_int64s:ints@2+ keys_strings:strings@2+ keys_tensor:tensor@4+ values_floats:floats@2+",
                      "values_int64s:ints@2+ values_strings:strings@2+ values_tensor:tensor@4+"}},
      {.name = "OneHotEncoder",
       .domain = kMlDomain,
       .make = make<OneHotEncoder>,
       .attributes = {"cats_int64s:ints cats_strings:strings zeros:flag=1"}},
  };
}

}  // namespace ferrule
