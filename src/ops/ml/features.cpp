// Operators that prepare numeric features.
#include <algorithm>
#include <cmath>

#include "ops/families.h"
#include "ops/ml/lists.h"
#include "ops/ml/predictor.h"
#include "ops/nn/scratch.h"
#include "ops/tensor/indexing.h"

namespace ferrule {
namespace {

using FeatureTypes = TypeList<float, double, std::int32_t, std::int64_t>;

// A setting has one entry for all features, or one for each.
void check_setting(const Inference& node, size_t entries, std::string_view name) {
  const Dim features = node.dims(0).empty() ? Dim(1) : node.dims(0).back();
  require(entries == 1 || maybe_equal(features, static_cast<int64_t>(entries)), "{} is for {} features, found {}", name,
          entries, features);
}

// Calls body(element, its feature's entry in a setting), in loops that the compiler can vectorise.
template <class Body>
void for_each_feature(const Call& call, size_t entries, const Body& body) {
  const int64_t rows = call.input(0).size() / static_cast<int64_t>(entries);
  call.workers().for_ranges(rows, static_cast<double>(entries), [&](int64_t first, int64_t last, int) {
    // The loops' stores could alias a closure that is not local.
    const Body local = body;
    if (entries == 1) {
      for (int64_t index = first; index < last; ++index) local(index, 0);
      return;
    }
    for (size_t start = first * entries; start < last * entries; start += entries) {
      for (size_t entry = 0; entry < entries; ++entry) local(start + entry, entry);
    }
  });
}

class Binarizer final : public Operator {
 public:
  explicit Binarizer(const Node& node) : threshold_(node.attributes.get<float>("threshold")) {}

  void infer_types(const Inference& node) const override { node.set_dtype(0, node.check_dtype(0, kFeatureTypes)); }
  void infer_shapes(const Inference& node) const override { node.set_dims(0, node.dims(0)); }

  void run(const Call& call) const override {
    dispatch(FeatureTypes{}, call.input(0).dtype, [&]<class T>(T) {
      const T* input = call.input(0).data<T>();
      T* output = call.output().data<T>();
      const std::conditional_t<std::is_same_v<T, float>, float, double> threshold = threshold_;
      for_each_feature(call, 1, [=](size_t index, size_t /*entry*/) {
        output[index] = static_cast<decltype(threshold)>(input[index]) > threshold ? 1 : 0;
      });
    });
  }

 private:
  float threshold_;
};

class Imputer final : public Operator {
 public:
  explicit Imputer(const Node& node)
      : values_(get_list(node.attributes, {"imputed_value_floats", "imputed_value_int64s"})),
        replaced_real_(node.attributes.get<float>("replaced_value_float")),
        replaced_integer_(node.attributes.get<int64_t>("replaced_value_int64")) {
    require(values_.size() > 0, "there are no imputed values");
  }

  void infer_types(const Inference& node) const override {
    const DTypeSet allowed =
        values_.dtype() == DType::Int64 ? types::kIndices : DTypeSet{DType::Float32, DType::Float64};
    node.set_dtype(0, node.check_dtype(0, allowed));
  }

  void infer_shapes(const Inference& node) const override {
    check_setting(node, values_.size(), "the list of imputed values");
    node.set_dims(0, node.dims(0));
  }

  void run(const Call& call) const override {
    const Tensor values = in_dtype(values_, call.input(0).dtype);
    dispatch(FeatureTypes{}, values.dtype(), [&]<class T>(T) {
      const T* input = call.input(0).data<T>();
      const T* imputed = values.data<T>();
      T* output = call.output().data<T>();
      const std::conditional_t<std::is_integral_v<T>, int64_t, T> replaced = replaced_value<T>();
      const auto impute = [&](auto is_missing) {
        for_each_feature(call, values.size(), [=](size_t index, size_t entry) {
          const T value = input[index];
          const T substitute = imputed[entry];
          output[index] = is_missing(value) ? substitute : value;
        });
      };
      if (std::isnan(replaced)) return impute([](T value) { return std::isnan(value); });
      impute([replaced](T value) { return value == replaced; });
    });
  }

 private:
  template <class T>
  auto replaced_value() const {
    if constexpr (std::is_integral_v<T>) {
      return replaced_integer_;
    } else {
      return replaced_real_;
    }
  }

  Tensor values_;
  float replaced_real_;
  int64_t replaced_integer_;
};

class Scaler final : public Operator {
 public:
  explicit Scaler(const Node& node)
      : offsets_(node.attributes.reals("offset")), scales_(node.attributes.reals("scale")) {
    const size_t entries = std::max({offsets_.size(), scales_.size(), size_t{1}});
    if (offsets_.size() <= 1) offsets_ = Floats(entries, offsets_.empty() ? 0 : offsets_.front());
    if (scales_.size() <= 1) scales_ = Floats(entries, scales_.empty() ? 1 : scales_.front());
    require(offsets_.size() == scales_.size(), "there are {} offsets but {} scales", offsets_.size(), scales_.size());
  }

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, kFeatureTypes);
    node.set_dtype(0, DType::Float32);
  }

  void infer_shapes(const Inference& node) const override {
    check_setting(node, scales_.size(), "scale");
    node.set_dims(0, node.dims(0));
  }

  void run(const Call& call) const override {
    const Tensor features =
        in_dtype(call.input(0), call.input(0).dtype == DType::Float32 ? DType::Float32 : DType::Float64);
    dispatch(FloatTypes{}, features.dtype(), [&]<class T>(T) {
      const T* input = features.data<T>();
      auto* output = call.output().data<float>();
      const float* offsets = offsets_.data();
      const float* scales = scales_.data();
      for_each_feature(call, scales_.size(), [=](size_t index, size_t entry) {
        output[index] = static_cast<float>((input[index] - offsets[entry]) * scales[entry]);
      });
    });
  }

 private:
  Floats offsets_;
  Floats scales_;
};

class Normalizer final : public Operator {
 public:
  explicit Normalizer(const Node& node) : norm_(node.attributes.choice<Norm>("norm", {"MAX", "L1", "L2"})) {}

  void infer_types(const Inference& node) const override {
    node.check_dtype(0, kFeatureTypes);
    node.set_dtype(0, DType::Float32);
  }

  void infer_shapes(const Inference& node) const override {
    feature_dims(node);
    node.set_dims(0, node.dims(0));
  }

  void run(const Call& call) const override {
    const TensorView& output = call.output();
    const auto width = static_cast<size_t>(output.shape[output.rank() - 1]);
    const Tensor input = in_dtype(call.input(0), DType::Float32);
    const auto* from = input.data<float>();
    auto* to = output.data<float>();
    const auto cost = static_cast<double>(4 * width);
    call.workers().for_ranges(output.size() / static_cast<int64_t>(width), cost, [&](int64_t first, int64_t last, int) {
      for (size_t start = first * width; start < last * width; start += width) {
        const double norm = norm_of({from + start, width});
        // In doubles, the product with a reciprocal is as good as the quotient.
        const double factor = norm == 0 ? 1 : 1 / norm;
        for (size_t at = start; at < start + width; ++at) to[at] = static_cast<float>(from[at] * factor);
      }
    });
  }

 private:
  enum class Norm { Max, L1, L2 };

  double norm_of(std::span<const float> row) const {
    if (norm_ == Norm::Max) return std::ranges::max(row);
    double sum = 0;
    for (const double value : row) sum += norm_ == Norm::L1 ? std::abs(value) : value * value;
    return norm_ == Norm::L1 ? sum : std::sqrt(sum);
  }

  Norm norm_;
};

// Each input is cut, or padded with zeros, to its entry of inputdimensions.
class FeatureVectorizer final : public Operator {
 public:
  explicit FeatureVectorizer(const Node& node) : widths_(node.attributes.integers("inputdimensions")) {
    require(widths_.size() == node.inputs().size(), "inputdimensions must have {} entries, found {}",
            node.inputs().size(), widths_.size());
    for (const int64_t width : widths_) {
      require(width >= 0, "inputdimensions must not be negative, found {}", width);
      total_ = checked_add(total_, width);
    }
  }

  void infer_types(const Inference& node) const override {
    for (size_t index = 0; index < widths_.size(); ++index) node.check_dtype(index, kFeatureTypes);
    node.set_dtype(0, DType::Float32);
  }

  void infer_shapes(const Inference& node) const override {
    Dim rows;
    for (size_t index = 0; index < widths_.size(); ++index) {
      const Dims& dims = node.dims(index);
      rows = unify(rows, dims.size() > 1 ? dims[0] : Dim(1), "the inputs' numbers of rows");
    }
    node.set_dims(0, {rows, total_});
  }

  void run(const Call& call) const override {
    const int64_t rows = call.output().shape[0];
    auto* column = call.output().data<float>();
    for (size_t index = 0; index < widths_.size(); column += widths_[index++]) {
      const Tensor input = in_dtype(call.input(index), DType::Float32);
      const int64_t given = call.input(index).size() / rows;
      const int64_t width = widths_[index];
      const auto* from = input.data<float>();
      call.workers().for_ranges(rows, static_cast<double>(width), [&](int64_t first, int64_t last, int) {
        for (int64_t row = first; row < last; ++row) {
          float* to = column + row * total_;
          std::fill(std::copy_n(from + row * given, std::min(given, width), to), to + width, 0.0F);
        }
      });
    }
  }

 private:
  Ints widths_;
  int64_t total_ = 0;
};

class ArrayFeatureExtractor final : public Operator {
 public:
  void infer_types(const Inference& node) const override {
    node.check_dtype(1, DType::Int64);
    node.set_dtype(0, node.dtype(0));
  }

  void infer_shapes(const Inference& node) const override {
    Dims dims = node.dims(0);
    require(!dims.empty(), "input 0 must not be a scalar");
    dims.back() = product(node.dims(1));
    if (dims.size() == 1) dims.insert(dims.begin(), 1);
    node.set_dims(0, std::move(dims));
  }

  void run(const Call& call) const override {
    const TensorView& input = call.input(0);
    const int64_t features = input.shape[input.rank() - 1];
    const TensorView rows(input.dtype, {input.size() / std::max<int64_t>(features, 1), features}, input.memory);
    take(rows, 1, call.input(1), call.output(), call.workers());
  }
};

}  // namespace

OperatorFamily feature_operators() {
  return {
      {.name = "ArrayFeatureExtractor", .domain = kMlDomain, .inputs = {2}, .make = make<ArrayFeatureExtractor>},
      {.name = "Binarizer", .domain = kMlDomain, .make = make<Binarizer>, .attributes = {"threshold:float=0"}},
      {.name = "FeatureVectorizer",
       .domain = kMlDomain,
       .inputs = {1, kVariadic},
       .make = make<FeatureVectorizer>,
       .attributes = {"inputdimensions:ints"}},
      {.name = "Imputer",
       .domain = kMlDomain,
       .make = make<Imputer>,
       .attributes = {"imputed_value_floats:floats imputed_value_int64s:ints replaced_value_float:float=0",
                      "replaced_value_int64:int=0"}},
      {.name = "Normalizer", .domain = kMlDomain, .make = make<Normalizer>, .attributes = {"norm:MAX|L1|L2"}},
      {.name = "Scaler", .domain = kMlDomain, .make = make<Scaler>, .attributes = {"offset:floats scale:floats"}},
  };
}

}  // namespace ferrule
