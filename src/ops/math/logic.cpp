// Comparisons, logic, operations on bits, and Where.
#include <functional>

#include "ops/families.h"
#include "ops/math/binary.h"
#include "ops/math/specs.h"
#include "ops/shared_attributes.h"
#include "ops/tensor/elements.h"

namespace ferrule {
namespace {

template <class Compare>
constexpr BinaryFunction kComparison{types::kNumbers, row_kernel<NumberTypes, Compare>, true};

// A caller's booleans may hold any byte.
template <class Connect>
struct OnTruth {
  bool operator()(std::uint8_t a, std::uint8_t b) const { return Connect()(a != 0, b != 0); }
};

template <class Connect>
constexpr BinaryFunction kLogic{DType::Bool, row_kernel<TypeList<std::uint8_t>, OnTruth<Connect>>};

RowKernel equality_kernel(DType dtype) {
  if (dtype == DType::String) return combine_row<std::equal_to<>, std::string>;
  return (dtype == DType::Bool ? kLogic<std::equal_to<>> : kComparison<std::equal_to<>>).kernel_for(dtype);
}

constexpr BinaryFunction kEqual{types::kNumbers | DTypeSet{DType::Bool, DType::String}, equality_kernel, true};

constexpr BinaryFunction kBitwiseAnd = binary_function<IntegerTypes>([]<class T>(T a, T b) -> T { return a & b; });
constexpr BinaryFunction kBitwiseOr = binary_function<IntegerTypes>([]<class T>(T a, T b) -> T { return a | b; });
constexpr BinaryFunction kBitwiseXor = binary_function<IntegerTypes>([]<class T>(T a, T b) -> T { return a ^ b; });

// A negative count does too.
template <class T>
bool shifts_everything_out(T count) {
  return scalar::wrapping(count) >= 8 * sizeof(T);
}

constexpr BinaryFunction kShiftLeft = binary_function<IntegerTypes>([]<class T>(T x, T count) {
  return static_cast<T>(shifts_everything_out(count) ? 0 : scalar::wrapping(x) << count);
});

constexpr BinaryFunction kShiftRight = binary_function<IntegerTypes>([]<class T>(T x, T count) {
  if (shifts_everything_out(count)) return static_cast<T>(scalar::is_negative(x) ? -1 : 0);
  return static_cast<T>(x >> count);
});

class BitShift final : public Binary {
 public:
  explicit BitShift(const Node& node) : Binary(shifts_right(node.attributes) ? &kShiftRight : &kShiftLeft) {}

 private:
  static bool shifts_right(const Attributes& attributes) {
    attributes.get<std::string>("direction");
    return attributes.choice<bool>("direction", {"LEFT", "RIGHT"});
  }
};

class Where final : public Operator {
 public:
  void infer_types(const Inference& node) const override {
    node.check_dtype(0, DType::Bool);
    node.set_dtype(0, node.check_dtype(2, node.dtype(1)));
  }

  void infer_shapes(const Inference& node) const override {
    node.set_dims(0, broadcast(broadcast(node.dims(0), node.dims(1)), node.dims(2)));
  }

  void run(const Call& call) const override {
    dispatch_by_size(call.output().dtype, [&]<class T>(const T&) {
      const auto select = [&](Row row) {
        const auto* condition = call.input(0).data<std::uint8_t>();
        const T* if_true = elements_of<T>(call.input(1));
        const T* if_false = elements_of<T>(call.input(2));
        T* result = elements_of<T>(call.output()) + row.starts[3];
        for (int64_t i = 0; i < row.length; ++i) {
          result[i] = condition[row.at(0, i)] != 0 ? if_true[row.at(1, i)] : if_false[row.at(2, i)];
        }
      };
      for_each_broadcast_row({call.input(0).shape, call.input(1).shape, call.input(2).shape}, call.output().shape,
                             call.workers(), select);
    });
  }
};

}  // namespace

OperatorFamily logic_operators() {
  return {
      binary<kEqual>("Equal", 1, {2}, {kOldBroadcastAttributes}),
      binary<kComparison<std::less<>>>("Less", 1, {2}, {kOldBroadcastAttributes}),
      binary<kComparison<std::greater<>>>("Greater", 1, {2}, {kOldBroadcastAttributes}),
      binary<kComparison<std::less_equal<>>>("LessOrEqual", 12),
      binary<kComparison<std::greater_equal<>>>("GreaterOrEqual", 12),
      binary<kLogic<std::bit_and<>>>("And", 1, {2}, {kOldBroadcastAttributes}),
      binary<kLogic<std::bit_or<>>>("Or", 1, {2}, {kOldBroadcastAttributes}),
      binary<kLogic<std::not_equal_to<>>>("Xor", 1, {2}, {kOldBroadcastAttributes}),
      binary<kBitwiseAnd>("BitwiseAnd", 18),
      binary<kBitwiseOr>("BitwiseOr", 18),
      binary<kBitwiseXor>("BitwiseXor", 18),
      {.name = "BitShift",
       .since = 11,
       .inputs = {2},
       .make = if_listed("BitShift", make<BitShift>),
       .attributes = {"direction:LEFT|RIGHT!"}},
      {.name = "Where", .since = 9, .inputs = {3}, .make = if_listed("Where", make<Where>)},
  };
}

}  // namespace ferrule
