#include "cpu/steps/rescaling.h"

#include <atomic>
#include <cmath>

#include "base/convert.h"
#include "base/parts.h"

namespace ferrule::cpu {
namespace {

using kernels::Total;
using Kind = Rescaling::Kind;
using enum kernels::Operation;

// A slab, its work and its result then fit any second-level cache.
constexpr int64_t kSlabBytes = 32768;

// The tensors of the passes. The first kWalked have shapes of their own.
enum Role : size_t { kInput, kCenter, kScale, kBias, kWalked, kWork = kWalked, kFactor, kRoles };
using Tensors = std::array<std::byte*, kRoles>;
using Shapes = std::array<Shape, kWalked>;

bool exponentiates(Kind kind) {
  return kind == Kind::Softmax || kind == Kind::LogSoftmax || kind == Kind::LogSumExp;
}

bool measures_length(Kind kind) {
  return kind == Kind::UnitLength || kind == Kind::UnitSum;
}

// A sum of exponentials has a logarithm even where its largest term is infinite. Any finite center serves then.
ChainWriter::Value center_in(ChainWriter& writer, Kind kind, DType dtype) {
  const ChainWriter::Value center = writer.input(kCenter, dtype);
  if (kind != Kind::LogSumExp) return center;
  return writer.apply(Where, {writer.apply(IsInf, {center}, {1, 1}), writer.apply(Sign, {center}), center});
}

ChainWriter write_work(Kind kind, DType dtype) {
  ChainWriter writer;
  const ChainWriter::Value distance = writer.apply(Sub, {writer.input(kInput, dtype), center_in(writer, kind, dtype)});
  if (exponentiates(kind)) writer.apply(Exp, {distance});
  return writer;
}

ChainWriter write_result(const Rescaling::Options& options, bool has_work, DType dtype) {
  ChainWriter writer;
  const auto input = [&](Role role) { return writer.input(role, dtype); };
  if (options.kind == Kind::LogSumExp) {
    writer.apply(Add, {center_in(writer, options.kind, dtype), input(kFactor)});
  } else if (options.kind == Kind::LogSoftmax) {
    writer.apply(Sub, {writer.apply(Sub, {input(kInput), input(kCenter)}), input(kFactor)});
  } else {
    ChainWriter::Value y = writer.apply(Mul, {input(has_work ? kWork : kInput), input(kFactor)});
    if (options.has_scale) y = writer.apply(Mul, {y, input(kScale)});
    if (options.has_bias) writer.apply(Add, {y, input(kBias)});
  }
  return writer;
}

// Whether the inverses of lengths have all their digits. Squares of float64 can also have vanished or overflowed.
bool are_exact(DType dtype, const std::byte* factors, int64_t count) {
  if (dtype == DType::Float64) {
    const std::span doubles(reinterpret_cast<const double*>(factors), static_cast<size_t>(count));
    return std::ranges::all_of(doubles, [](double factor) { return factor > 1e-140 && factor < 1e140; });
  }
  const std::span singles(reinterpret_cast<const float*>(factors), static_cast<size_t>(count));
  return std::ranges::all_of(singles, [](float factor) { return (factor > 1e-37F && factor < 1e38F) || factor == 0; });
}

// The logarithm of a sum that is hardly over 1 has lost its digits, which users of float64 expect to keep.
bool keep_their_digits(const std::byte* logarithms, int64_t count) {
  const std::span values(reinterpret_cast<const double*>(logarithms), static_cast<size_t>(count));
  return std::ranges::none_of(values, [](double value) { return value < 1e-9; });
}

}  // namespace

// The passes for one shape. It is a Plan only so as to have scratch memory of its own.
class Rescaling::Slab final : public Plan {
 public:
  Slab(const Rescaling& recipe, const Shapes& shapes, int workers)
      : Plan(""), recipe_(recipe), center_count_(shapes[kCenter].element_count()) {
    const TensorInfo x{recipe.dtype_, shapes[kInput]};
    const auto width = static_cast<int64_t>(element_size(x.dtype));
    AxisSet reduced;
    for (size_t axis = 0; axis < x.rank(); ++axis) reduced[axis] = shapes[kCenter][axis] == 1;
    ScratchLayout scratch(*this);
    const auto add_loops = [&](std::optional<ChainLoops>& loops, const Stage& stage, Role like) {
      std::vector<Shape> inputs;
      for (const size_t role : stage.sources)
        inputs.push_back(shapes[role == kWork ? kInput : role == kFactor ? kCenter : role]);
      loops.emplace(stage.chain, inputs, shapes[like], workers, scratch);
    };
    if (recipe.centers_ != nullptr) {
      centers_.emplace(*recipe.centers_, x, reduced, scratch);
      add_loops(work_loops_, recipe.work_, kInput);
      // Only the kernels of float32 may write over their operands.
      if (recipe.factors_ != nullptr && (recipe.kind_ == Kind::LogSumExp || x.dtype != DType::Float32))
        work_ = scratch.add<std::byte>(x.size() * width);
    }
    if (recipe.factors_ != nullptr) {
      factors_.emplace(*recipe.factors_, x, reduced, scratch);
      add_loops(result_loops_, recipe.result_, recipe.kind_ == Kind::LogSumExp ? kCenter : kInput);
    }
    statistics_ = scratch.add<std::byte>(center_count_ * width, 2);
  }

  void run(const Call& /*call*/, std::byte* /*scratch*/) const override {}

  // Fills in the tensors that lie in scratch memory. False where the plain kernel must take over.
  bool compute(Tensors& tensors, std::byte* y, Workers& workers, std::byte* scratch) const {
    tensors[kCenter] = statistics_.in(scratch, 0);
    tensors[kFactor] = statistics_.in(scratch, 1);
    tensors[kWork] = !centers_ ? tensors[kInput] : work_ ? work_->in(scratch) : y;
    const auto run_stage = [&](const ChainLoops& loops, const Stage& stage, std::byte* output) {
      std::array<const void*, kRoles> inputs{};
      for (size_t i = 0; i < stage.sources.size(); ++i) inputs[i] = tensors[stage.sources[i]];
      loops.run(std::span(inputs).first(stage.sources.size()), output, workers, scratch);
    };
    const Kind kind = recipe_.kind_;
    if (centers_) {
      const int64_t count = exponentiates(kind) ? 1 : centers_->length();
      centers_->run(tensors[kInput], {.count = count}, tensors[kCenter], workers, scratch);
      run_stage(*work_loops_, recipe_.work_, tensors[kWork]);
    }
    if (!factors_) return true;
    kernels::Finish finish = recipe_.finish_;
    if (kind == Kind::Standardize || kind == Kind::RootMeanSquare) finish.count = factors_->length();
    factors_->run(tensors[kWork], finish, tensors[kFactor], workers, scratch);
    if (measures_length(kind) && !are_exact(recipe_.dtype_, tensors[kFactor], center_count_)) return false;
    const bool is_double_log = kind == Kind::LogSoftmax && recipe_.dtype_ == DType::Float64;
    if (is_double_log && !keep_their_digits(tensors[kFactor], center_count_)) return false;
    run_stage(*result_loops_, recipe_.result_, y);
    return true;
  }

  int64_t center_count() const { return center_count_; }

 private:
  const Rescaling& recipe_;
  int64_t center_count_;
  std::optional<Reducer> centers_;
  std::optional<ChainLoops> work_loops_;
  std::optional<Reducer> factors_;
  std::optional<ChainLoops> result_loops_;
  std::optional<ScratchPart<std::byte>> work_;
  ScratchPart<std::byte> statistics_;
};

class Rescaling::SlabsPlan final : public Plan {
 public:
  SlabsPlan(const Rescaling& recipe, std::string_view name, const View& view, int workers)
      : Plan(name), recipe_(recipe), width_(static_cast<int64_t>(element_size(recipe.dtype_))) {
    Ints kept = view.shape.to_vector();
    for (size_t axis = 0; axis < kept.size(); ++axis) kept[axis] = view.reduced[axis] ? 1 : kept[axis];
    const StridedWalk walk = StridedWalk::broadcasting(Shapes{view.shape, kept, view.scale, view.bias}, view.shape);
    const int64_t items = walk.sizes()[0];
    const bool can_cut = walk.strides(kCenter)[0] != 0;
    const int64_t step = can_cut ? std::clamp<int64_t>(kSlabBytes / width_ / walk.strides(kInput)[0], 1, items) : items;
    count_ = ceil_divide(items, step);
    for (size_t role = 0; role < kWalked; ++role) steps_[role] = walk.strides(role)[0] * step;
    // The threads share out either the slabs or each pass.
    shares_slabs_ = count_ >= 2 * workers;
    const auto add_slab = [&](std::optional<Slab>& slab, int64_t size) {
      Shapes shapes;
      for (size_t role = 0; role < kWalked; ++role) {
        Ints sizes = walk.sizes();
        sizes[0] = size;
        for (size_t axis = 0; axis < sizes.size(); ++axis)
          sizes[axis] = walk.strides(role)[axis] != 0 ? sizes[axis] : 1;
        shapes[role] = sizes;
      }
      return slab.emplace(recipe, shapes, shares_slabs_ ? 1 : workers).scratch_bytes;
    };
    size_t bytes = add_slab(whole_, step);
    if (items % step != 0) bytes = std::max(bytes, add_slab(rest_, items % step));
    scratch_ = ScratchLayout(*this).add<std::byte>(static_cast<int64_t>(bytes), shares_slabs_ ? workers : 1);
  }

  void run(const Call& call, std::byte* scratch) const override {
    std::atomic<bool> succeeded = true;
    const auto run_slabs = [&](int64_t first, int64_t last, int worker) {
      Workers alone;
      for (int64_t index = first; index < last; ++index) {
        if (!run_slab(call, index, shares_slabs_ ? alone : call.workers(), scratch_.in(scratch, worker)))
          return succeeded.store(false, std::memory_order_relaxed);
      }
    };
    if (shares_slabs_) {
      call.workers().for_ranges(count_, static_cast<double>(2 * steps_[kInput]), run_slabs);
    } else {
      run_slabs(0, count_, 0);
    }
    if (!succeeded.load(std::memory_order_relaxed)) recipe_.op_.run_untuned(call);
  }

 private:
  bool run_slab(const Call& call, int64_t index, Workers& workers, std::byte* scratch) const {
    const auto at = [&](const TensorView& tensor, Role like) {
      return tensor.bytes() + index * steps_[like] * static_cast<int64_t>(element_size(tensor.dtype));
    };
    Tensors tensors{at(call.input(0), kInput)};
    for (const size_t role : recipe_.result_.sources) {
      if (role == kScale) tensors[role] = at(call.input(1), kScale);
      if (role == kBias) tensors[role] = at(call.input(2), kBias);
    }
    const Slab& slab = rest_ && index + 1 == count_ ? *rest_ : *whole_;
    std::byte* y = at(call.output(), recipe_.kind_ == Kind::LogSumExp ? kCenter : kInput);
    if (!slab.compute(tensors, y, workers, scratch)) return false;
    for (size_t output = 1; output < call.output_count(); ++output) {
      const Shape list{slab.center_count()};
      convert({recipe_.dtype_, list, tensors[output == 1 ? kCenter : kFactor]},
              {call.output(output).dtype, list, at(call.output(output), kCenter)});
    }
    return true;
  }

  const Rescaling& recipe_;
  int64_t width_;
  int64_t count_ = 0;
  std::array<int64_t, kWalked> steps_{};  // from one slab to the next
  bool shares_slabs_ = false;
  std::optional<Slab> whole_;
  std::optional<Slab> rest_;
  ScratchPart<std::byte> scratch_;
};

bool Rescaling::takes(DType dtype) {
  return has(BuildPart::AllTypes) && (dtype == DType::Float32 || dtype == DType::Float64);
}

Rescaling::Rescaling(const TunedOperator& op, const Options& options, DType dtype, const Machine& machine)
    : op_(op), kind_(options.kind), dtype_(dtype) {
  const auto stage = [&](const ChainWriter& writer) {
    return Stage{with_kernels(writer.chain(), machine), writer.sources()};
  };
  if (!measures_length(kind_) && kind_ != Kind::RootMeanSquare) {
    centers_ = kernels::find_totals(machine.isa, exponentiates(kind_) ? Total::Max : Total::Mean, dtype);
    work_ = stage(write_work(kind_, dtype));
  }
  if (kind_ == Kind::Center) return;
  const Total total = exponentiates(kind_)     ? Total::Sum
                      : kind_ == Kind::UnitSum ? Total::SumOfMagnitudes
                                               : Total::SumOfSquares;
  factors_ = kernels::find_totals(machine.isa, total, dtype);
  finish_.inside = options.inside;
  finish_.takes_root = total == Total::SumOfSquares;
  finish_.outside = options.outside;
  finish_.takes_log = kind_ == Kind::LogSoftmax || kind_ == Kind::LogSumExp;
  finish_.inverts = !finish_.takes_log;
  if (measures_length(kind_)) finish_.inverse_of_zero = 0;
  result_ = stage(write_result(options, centers_ != nullptr, dtype));
}

std::unique_ptr<Plan> Rescaling::plan(std::string_view kernel, const View& view, const CallShapes& call) const {
  if (call.input(0).size() == 0) return nullptr;
  return std::make_unique<SlabsPlan>(*this, kernel, view, call.worker_count());
}

}  // namespace ferrule::cpu
