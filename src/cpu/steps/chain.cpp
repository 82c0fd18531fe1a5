#include "cpu/steps/chain.h"

#include <atomic>
#include <cstring>

#include "base/parts.h"
#include "kernels/maps.h"

namespace ferrule::cpu {
namespace {

// The results of a chain, and a block of each input, fit a first-level cache of 32 KB.
constexpr int64_t kBlockBytes = 2048;
constexpr size_t kLongestWithDoubleBlocks = 4;
// A lone instruction has no results to keep, so its blocks only divide the work between threads.
constexpr int64_t kLoneBlockBytes = 65536;

// A block of an input or a result. It is dense, and has one row or one column where it does not vary along that axis.
struct Piece {
  size_t place = 0;  // the inputs come first, and then the results of the passes
  bool varies_by_row = false;
  bool varies_by_column = false;
  int64_t width = 0;
  std::uint32_t sources = 0;  // the inputs that it depends on, as bits

  bool is_scalar() const { return !varies_by_row && !varies_by_column; }
  bool is_shaped_like(const Piece& other) const {
    return varies_by_row == other.varies_by_row && varies_by_column == other.varies_by_column;
  }
};

// An instruction, or else a copy that makes its first operand dense.
struct Pass {
  const KernelInstruction* instruction = nullptr;
  std::array<Piece, 3> operands{};
  Piece result;
  const kernels::SpreadKernels* spread = nullptr;
  std::vector<std::uint16_t> offsets{};  // of each element, where no simpler rule gives them
};

constexpr size_t kMostPasses = kMostChainInputs + 4 * kLongestChain;
using Places = std::array<std::byte*, kMostChainInputs + kMostPasses>;

// In bytes, for each input and then the output.
using Offsets = std::array<int64_t, kMostChainInputs + 1>;

// An axis of the grid of blocks.
struct GridAxis {
  int64_t count = 0;
  Offsets steps{};
};

void spread(const Pass& pass, const std::byte* from, std::byte* to, int64_t rows, int64_t columns) {
  const Piece& x = pass.operands[0];
  if (!pass.offsets.empty()) return pass.spread->gather(from, pass.offsets.data(), rows * columns, to);
  if (x.is_scalar()) return pass.spread->repeat(from, 1, rows * columns, to);
  if (x.varies_by_row) return pass.spread->repeat(from, rows, columns, to);
  const int64_t bytes = columns * x.width;
  for (int64_t row = 0; row < rows; ++row) std::memcpy(to + row * bytes, from, static_cast<size_t>(bytes));
}

bool run_pass(const Pass& pass, const Places& places, int64_t rows, int64_t columns) {
  const auto& [a, b, c] = pass.operands;
  const Piece& result = pass.result;
  std::byte* const to = places[result.place];
  if (!result.varies_by_row) rows = 1;
  if (!result.varies_by_column) columns = 1;
  const KernelInstruction* instruction = pass.instruction;
  if (instruction == nullptr) {
    spread(pass, places[a.place], to, rows, columns);
    return true;
  }
  if (instruction->map != nullptr) {
    return instruction->map({{places[a.place], places[b.place], places[c.place]}, instruction->parameters}, to,
                            rows * columns);
  }
  const auto is_flat = [&](const Piece& x) { return x.is_scalar() || x.is_shaped_like(result); };
  const bool has_one_row = is_flat(a) && is_flat(b);
  const auto source = [&](const Piece& x) -> kernels::Source {
    const auto* data = reinterpret_cast<const float*>(places[x.place]);
    if (has_one_row) return {data, 0, !x.is_shaped_like(result)};
    return {data, !x.varies_by_row ? 0 : x.varies_by_column ? columns : 1, !x.varies_by_column};
  };
  const kernels::Target target{reinterpret_cast<float*>(to), columns, has_one_row ? 1 : rows,
                               has_one_row ? rows * columns : columns};
  if (instruction->binary != nullptr) {
    instruction->binary(source(a), source(b), target);
  } else {
    instruction->unary(source(a), target, instruction->parameters);
  }
  return true;
}

}  // namespace

// A block is some rows and columns of the last two axes. Where those are short, all the axes that fit a block count as
// its columns, and the inputs that are broadcast along some of them are gathered.
class ChainLoops::Blocks {
 public:
  Blocks(const KernelChain& chain, std::span<const Shape> inputs, const Shape& output, int workers,
         ScratchLayout scratch)
      : chain_(chain), input_count_(inputs.size()) {
    const StridedWalk walk = StridedWalk::broadcasting(inputs, output);
    const size_t first_column = cut(walk);
    passes_.reserve(chain.instructions.size());
    std::array<Piece, kMostChainInputs + kLongestChain> pieces;
    for (size_t i = 0; i < input_count_; ++i) pieces[i] = input_piece(walk, i, first_column);
    size_t next = kMostChainInputs;
    for (const KernelInstruction& instruction : chain.instructions)
      pieces[next++] = add_instruction(instruction, pieces);
    result_bytes_ = round_up(block_rows_ * block_columns_ * widest() + kernels::kSpreadSlack, kAlignment);
    results_ = scratch.add<std::byte>((std::ssize(passes_) - 1) * result_bytes_, workers);
  }

  bool run(std::span<const void* const> inputs, void* output, Workers& workers, std::byte* scratch) const {
    int64_t blocks = 1;
    for (const GridAxis& axis : grid_) blocks *= axis.count;
    const double cost = static_cast<double>(block_rows_ * block_columns_ * widest() * std::ssize(passes_)) / 8;
    std::atomic<bool> succeeded = true;
    workers.for_ranges(blocks, cost, [&](int64_t first, int64_t last, int worker) {
      if (!run_range(inputs, static_cast<std::byte*>(output), first, last, results_.in(scratch, worker)))
        succeeded.store(false, std::memory_order_relaxed);
    });
    return succeeded.load(std::memory_order_relaxed);
  }

 private:
  int64_t widest() const {
    int64_t width = std::ranges::max(chain_.input_widths);
    for (const KernelInstruction& instruction : chain_.instructions) width = std::max(width, instruction.width);
    return width;
  }

  // Whether gathering, at about a cycle an element, beats working a row at a time.
  bool gathers(const StridedWalk& walk, int64_t block) const {
    const Ints& sizes = walk.sizes();
    const int64_t columns = walk.row_length();
    const int64_t total = walk.row_count() * columns;
    if (sizes.size() < 2 || total < 256 || columns >= 128) return false;
    const int64_t plane = sizes.end()[-2] * columns;
    if (columns < 8 || (plane < 64 && total > plane)) return true;
    // A row that serves many blocks is gathered only once.
    for (size_t i = 0; i < input_count_; ++i) {
      if (walk.row_stride(i) == 0 && walk.strides(i).end()[-2] != 0) return false;
    }
    return plane >= 16 * block;
  }

  // Chooses the blocks, and gives the first axis of their columns.
  size_t cut(const StridedWalk& walk) {
    const Ints& sizes = walk.sizes();
    int64_t block = kBlockBytes * (chain_.instructions.size() <= kLongestWithDoubleBlocks ? 2 : 1) / widest();
    size_t first_column = sizes.size() - 1;
    columns_ = walk.row_length();
    gathers_ = gathers(walk, block);
    while (gathers_ && first_column > 1 && columns_ * sizes[first_column - 1] <= block)
      columns_ *= sizes[--first_column];
    bool is_dense = sizes.size() == 1;
    for (size_t i = 0; i < input_count_; ++i) is_dense &= walk.row_stride(i) != 0;
    if (!gathers_ && chain_.instructions.size() == 1 && (is_dense || chain_.instructions[0].map == nullptr))
      block = kLoneBlockBytes / widest();

    rows_ = first_column > 0 ? sizes[first_column - 1] : 1;
    // Blocks of a long row are about equal, and whole cache lines.
    block_columns_ = std::min(columns_, round_up(ceil_divide(columns_, ceil_divide(columns_, block)), 64));
    block_rows_ = block_columns_ < columns_ ? 1 : std::min(rows_, block / columns_);
    const auto add_axis = [&](size_t axis, int64_t size, int64_t step) {
      GridAxis& added = grid_.emplace_back(GridAxis{ceil_divide(size, step)});
      for (size_t i = 0; i <= input_count_; ++i) {
        const int64_t width = i < input_count_ ? chain_.input_widths[i] : chain_.instructions.back().width;
        added.steps[i] = walk.strides(i)[axis] * step * width;
      }
    };
    grid_.reserve(first_column + 2);
    for (size_t axis = 0; axis + 1 < first_column; ++axis) add_axis(axis, sizes[axis], 1);
    add_axis(first_column > 0 ? first_column - 1 : 0, rows_, block_rows_);
    add_axis(sizes.size() - 1, columns_, block_columns_);
    return first_column;
  }

  Piece input_piece(const StridedWalk& walk, size_t input, size_t first_column) {
    const Ints& strides = walk.strides(input);
    const bool has_rows = block_rows_ > 1;
    Piece piece{input, has_rows && strides[first_column - 1] != 0, strides.back() != 0, chain_.input_widths[input],
                1U << input};
    const auto first = strides.begin() + static_cast<int64_t>(first_column) - (has_rows ? 1 : 0);
    const auto broadcast_axes = std::count(first, strides.end(), 0);
    if (!gathers_ || broadcast_axes == 0 || broadcast_axes == strides.end() - first) return piece;

    // Each axis repeats the offsets of those after it.
    std::vector<std::uint16_t> offsets(static_cast<size_t>(block_rows_ * block_columns_));
    size_t done = 1;
    for (size_t axis = strides.size(); axis-- > first_column - 1;) {
      const size_t end = axis < first_column ? offsets.size() : done * static_cast<size_t>(walk.sizes()[axis]);
      for (size_t i = done; i < end; ++i) offsets[i] = static_cast<std::uint16_t>(offsets[i - done] + strides[axis]);
      done = end;
    }
    piece = add_spread(piece, {.varies_by_row = has_rows, .varies_by_column = true});
    passes_.back().offsets = std::move(offsets);
    return piece;
  }

  Piece add_spread(const Piece& x, const Piece& shape) {
    const Piece result{kMostChainInputs + passes_.size(), shape.varies_by_row, shape.varies_by_column, x.width,
                       x.sources};
    passes_.push_back({nullptr, {x}, result, &kernels::spread_kernels(chain_.isa, x.width)});
    return result;
  }

  // A result that is the same along the rows or the columns of the block is computed once for them.
  Piece add_instruction(const KernelInstruction& instruction, std::span<const Piece> pieces) {
    Pass pass{.instruction = &instruction, .result = {.width = instruction.width}};
    for (size_t i = 0; i < instruction.operand_count; ++i) {
      const ChainOperand operand = instruction.operands[i];
      const Piece& x = pass.operands[i] = pieces[(operand.is_input ? 0 : kMostChainInputs) + operand.index];
      pass.result.varies_by_row |= x.varies_by_row;
      pass.result.varies_by_column |= x.varies_by_column;
      pass.result.sources |= x.sources;
    }
    for (size_t i = 0; i < pass.operands.size(); ++i) {
      Piece& x = pass.operands[i];
      if (i >= instruction.operand_count) x = pass.operands[0];
      if (instruction.map != nullptr && !x.is_shaped_like(pass.result)) x = add_spread(x, pass.result);
    }
    pass.result.place = kMostChainInputs + passes_.size();
    passes_.push_back(pass);
    return pass.result;
  }

  bool run_range(std::span<const void* const> inputs, std::byte* output, int64_t first, int64_t last,
                 std::byte* results) const {
    Places places;
    for (size_t i = 0; i + 1 < passes_.size(); ++i) places[kMostChainInputs + i] = results + i * result_bytes_;
    std::array<int64_t, Shape::kMaxRank + 1> position;
    Offsets offsets{};
    for (size_t axis = grid_.size(), rest = first; axis-- > 0;) {
      position[axis] = rest == 0 ? 0 : static_cast<int64_t>(rest) % grid_[axis].count;
      if (rest != 0) rest /= grid_[axis].count;
      for (size_t i = 0; i <= input_count_; ++i) offsets[i] += position[axis] * grid_[axis].steps[i];
    }
    int64_t last_size = 0;
    for (int64_t block = first;;) {
      const int64_t rows = std::min(block_rows_, rows_ - position[grid_.size() - 2] * block_rows_);
      const int64_t columns = std::min(block_columns_, columns_ - position[grid_.size() - 1] * block_columns_);
      // A pass whose inputs are those of the block before still has its result.
      std::uint32_t moved = rows * columns > last_size ? UINT32_MAX : 0;
      last_size = rows * columns;
      for (size_t i = 0; i < input_count_; ++i) {
        std::byte* const place = static_cast<std::byte*>(const_cast<void*>(inputs[i])) + offsets[i];
        if (block == first || place != places[i]) moved |= 1U << i;
        places[i] = place;
      }
      places[passes_.back().result.place] = output + offsets[input_count_];
      for (const Pass& pass : passes_) {
        const bool is_due = (pass.result.sources & moved) != 0 || &pass == &passes_.back();
        if (is_due && !run_pass(pass, places, rows, columns)) return false;
      }
      if (++block == last) return true;
      advance(position, offsets);
    }
  }

  // To the next block, of which there is one.
  void advance(std::span<int64_t> position, Offsets& offsets) const {
    for (size_t axis = grid_.size(); axis-- > 0;) {
      const auto& [count, steps] = grid_[axis];
      if (count == 1) continue;
      const int64_t move = position[axis] + 1 < count ? 1 : 1 - count;
      position[axis] += move;
      for (size_t i = 0; i <= input_count_; ++i) offsets[i] += move * steps[i];
      if (move == 1) return;
    }
  }

  const KernelChain& chain_;
  size_t input_count_;
  bool gathers_ = false;
  int64_t rows_ = 1;
  int64_t columns_ = 1;
  int64_t block_rows_ = 1;
  int64_t block_columns_ = 1;
  // Its last two axes count the blocks of rows and of columns.
  std::vector<GridAxis> grid_;
  std::vector<Pass> passes_;
  int64_t result_bytes_ = 0;
  ScratchPart<std::byte> results_;
};

KernelChain with_kernels(const Chain& chain, const Machine& machine) {
  KernelChain result{machine.isa};
  for (const ChainInstruction& instruction : chain) {
    KernelInstruction& added = result.instructions.emplace_back();
    added.parameters = instruction.parameters();
    added.operand_count = instruction.operand_count();
    added.width = static_cast<int64_t>(element_size(instruction.result_type()));
    for (size_t i = 0; i < added.operand_count; ++i) {
      const ChainOperand operand = added.operands[i] = instruction.operand(i);
      if (operand.is_input)
        result.input_widths[operand.index] = static_cast<int64_t>(element_size(instruction.operand_type(i)));
    }
    if (const auto* unary = std::get_if<UnaryFunction>(&instruction.function)) {
      added.unary = machine.elementwise.unary(unary->kind);
    } else if (const auto* typed = std::get_if<TypedFunction>(&instruction.function)) {
      require_part(BuildPart::AllTypes);
      added.map = kernels::find_map(machine.isa, typed->operation, typed->from, typed->to);
    } else {
      added.binary = machine.elementwise.binary(std::get<kernels::Binary>(instruction.function));
    }
  }
  return result;
}

ChainLoops::ChainLoops(const KernelChain& chain, std::span<const Shape> inputs, const Shape& output, int workers,
                       ScratchLayout scratch)
    : blocks_(std::make_unique<Blocks>(chain, inputs, output, workers, scratch)) {}

ChainLoops::~ChainLoops() = default;

bool ChainLoops::run(std::span<const void* const> inputs, void* output, Workers& workers, std::byte* scratch) const {
  return blocks_->run(inputs, output, workers, scratch);
}

}  // namespace ferrule::cpu
