// Axes are ordered as the target lies and merged where all operands allow. The two innermost that remain
// form a plane, which is cut into blocks: pieces of one long row, or several whole short ones. So a block
// of the target is always dense. A source is read in place where it is dense too, and is otherwise
// gathered into a buffer, which is kept for as long as the next blocks want the same elements.
#include "ops/elementwise/block_loop.h"

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.h"
#include "base/features.h"
#include "base/memory/allocation.h"

namespace lissom {
namespace {

constexpr int64_t stack_bytes = 20 << 10;
constexpr int64_t buffer_budget = 16 << 10;  // leaves half of L1 to what is read in place
constexpr int64_t shortest_block = 128;
constexpr int64_t longest_block = 2048;
constexpr int64_t unbuffered_block = 8192;
constexpr int64_t long_row = 512;

struct Source {
  Ref ref;
  int64_t row_stride;
  int64_t column_stride;
  uint8_t element_size;
  bool gathered;
};

/// What a worker knows about one slot.
struct Slot {
  std::byte* block;
  const std::byte* plane;
  const std::byte* gathered_from;
  int64_t gathered_count;
};

void execute(const Instruction& instruction, const Slot* slots, int64_t count) {
  const uint32_t* arguments = instruction.arguments;
  instruction.function(
      {.result = slots[instruction.result].block,
       .arguments = {slots[arguments[0]].block, slots[arguments[1]].block, slots[arguments[2]].block},
       .count = count,
       .settings = instruction.settings});
}

struct BlockLoop {
  void operator()(Run& run) const;
  void run_blocks(const Run& run, int64_t begin, int64_t end, int worker) const;
  void enter_plane(const Run& run, int64_t plane, Slot* slots) const;

  BlockCode code;
  Ref target;
  int64_t target_element_size;
  SmallVector<Source, 3> sources;
  decltype(BlockKernels::gather) gather;

  int64_t rows, columns;              // of a plane
  int64_t block_rows, block_columns;  // at most
  int64_t blocks_per_row, blocks_per_plane, block_count;

  // A worker's memory: the slots, then the buffers. It is on the stack unless `spill` is set.
  int64_t slot_bytes, buffer_bytes, worker_bytes;
  Ref spill;
  int threads;

  /// For each axis outside the plane, innermost first: its size, then each source's stride in bytes.
  Shape outer_axes;
};

void BlockLoop::operator()(Run& run) const {
  if (block_count == 1) return run_blocks(run, 0, 1, 0);
  run.parallel_ranges(threads, block_count, 1,
                      [&](int64_t begin, int64_t end, int worker) { run_blocks(run, begin, end, worker); });
}

void BlockLoop::enter_plane(const Run& run, int64_t plane, Slot* slots) const {
  const size_t count = sources.size();
  for (size_t i = 0; i < count; ++i) slots[1 + i].plane = run.data(sources[i].ref);
  for (const int64_t* axis = outer_axes.data(); plane != 0; axis += 1 + count) {
    const int64_t index = plane % axis[0];
    plane /= axis[0];
    for (size_t i = 0; i < count; ++i) slots[1 + i].plane += index * axis[1 + i];
  }
}

void BlockLoop::run_blocks(const Run& run, int64_t begin, int64_t end, int worker) const {
  alignas(memory_alignment) std::byte stack[stack_bytes];
  std::byte* memory = spill ? run.data(spill) + worker * worker_bytes : stack;
  Slot* const slots = reinterpret_cast<Slot*>(memory);
  std::byte* buffer = memory + slot_bytes;
  Slot* slot = slots + 1;
  for (const Source& source : sources) {
    slot->block = buffer;
    slot++->gathered_from = nullptr;
    if (source.gathered) buffer += buffer_bytes;
  }
  for (uint32_t i = 0; i < code.register_count; ++i, buffer += buffer_bytes) slot++->block = buffer;

  int64_t plane = 0, row = 0, column = 0;
  if (begin != 0) {
    plane = begin / blocks_per_plane;
    row = begin % blocks_per_plane / blocks_per_row * block_rows;
    column = begin % blocks_per_row * block_columns;
  }
  enter_plane(run, plane, slots);
  for (int64_t block = begin;;) {
    const int64_t height = std::min(block_rows, rows - row);
    const int64_t width = std::min(block_columns, columns - column);
    const int64_t count = height * width;
    slots[0].block = run.data(target) + ((plane * rows + row) * columns + column) * target_element_size;
    slot = slots + 1;
    for (const Source& source : sources) {
      const std::byte* start =
          slot->plane + (row * source.row_stride + column * source.column_stride) * source.element_size;
      if (!source.gathered) {
        slot->block = const_cast<std::byte*>(start);
      } else if (start != slot->gathered_from || count > slot->gathered_count) {
        if (source.row_stride == 0 && source.column_stride == 0) {
          gather(slot->block, start, source.element_size, 1, count, 0, 0);
        } else {
          gather(slot->block, start, source.element_size, height, width, source.row_stride,
                 source.column_stride);
        }
        slot->gathered_from = start;
        slot->gathered_count = count;
      }
      ++slot;
    }
    for (const Instruction& instruction : code.instructions) execute(instruction, slots, count);

    if (++block == end) return;
    if ((column += width) < columns) continue;
    column = 0;
    if ((row += height) < rows) continue;
    row = 0;
    enter_plane(run, ++plane, slots);
  }
}

/// The number of different elements.
int64_t stored_size(const Operand& operand) {
  int64_t size = 1;
  for (size_t axis = 0; axis < operand.rank(); ++axis)
    size *= operand.strides[axis] ? operand.shape[axis] : 1;
  return size;
}

/// The stride along an axis of the shape of this rank to which the operand broadcasts.
int64_t broadcast_stride(const Operand& operand, size_t rank, size_t axis) {
  const size_t missing = rank - operand.rank();
  return axis < missing || operand.shape[axis - missing] == 1 ? 0 : operand.strides[axis - missing];
}

/// A large source that lies across the target goes through the tiled transpose, not through `gather`.
Operand with_the_grain(Binding& binding, const Operand& source, const Shape& shape, const Shape& order) {
  size_t inner = order.size();
  while (inner > 0 && shape[order[inner - 1]] == 1) --inner;
  if (inner == 0 || std::abs(broadcast_stride(source, shape.size(), order[inner - 1])) <= 1 ||
      stored_size(source) < long_row || std::ranges::count(source.strides, 1) == 0)
    return source;
  Operand stored = source.expanded(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (stored.strides[axis] == 0) stored.shape[axis] = 1;
  }
  return binding.arranged(stored, order);
}

/// The merged axes, at least two, laid out as BlockLoop::outer_axes but with strides in elements.
Shape merge_axes(const Shape& shape, const Shape& order, std::span<const Operand> sources) {
  const size_t record = 1 + sources.size();
  Shape axes;
  for (size_t position = order.size(); position-- > 0;) {
    const auto axis = static_cast<size_t>(order[position]);
    if (shape[axis] == 1) continue;
    bool continues = !axes.empty();
    int64_t* inner = continues ? axes.end() - record : nullptr;
    for (size_t i = 0; continues && i < sources.size(); ++i) {
      continues = broadcast_stride(sources[i], shape.size(), axis) == inner[0] * inner[1 + i];
    }
    if (continues) {
      inner[0] *= shape[axis];
    } else {
      axes.push_back(shape[axis]);
      for (const Operand& source : sources) axes.push_back(broadcast_stride(source, shape.size(), axis));
    }
  }
  while (axes.size() < 2 * record) {
    axes.push_back(1);
    axes.resize(axes.size() + sources.size());
  }
  return axes;
}

/// Cuts the plane into blocks of about `length` elements, and returns how many buffers they need.
int64_t choose_blocks(BlockLoop& loop, int64_t length) {
  loop.block_columns = std::min(loop.columns, length);
  loop.block_rows = loop.columns >= long_row ? 1 : std::clamp<int64_t>(length / loop.columns, 1, loop.rows);
  int64_t buffers = loop.code.register_count;
  for (Source& source : loop.sources) {
    source.gathered = (source.column_stride != 1 && loop.columns > 1) ||
                      (source.row_stride != loop.columns && loop.block_rows > 1);
    buffers += source.gathered;
  }
  return buffers;
}

/// One instruction on short, dense operands: the commonest step of small models.
void emit_single_call(Binding& binding, const BlockLoop& loop) {
  const Instruction& instruction = loop.code.instructions[0];
  const auto argument = [&](int i) {
    return instruction.arguments[i] ? loop.sources[instruction.arguments[i] - 1].ref : Ref{};
  };
  binding.step([function = instruction.function, settings = instruction.settings, count = loop.columns,
                result = loop.target, a = argument(0), b = argument(1), c = argument(2)](Run& run) {
    function({run.data(result), {run.data(a), run.data(b), run.data(c)}, count, settings});
  });
}

}  // namespace

const TypedKernels* typed_loops() {
  const auto find = if_linked<typed_kernels>();
  return find ? find() : nullptr;
}

Shape preferred_order(const Shape& shape, std::span<const Operand> sources) {
  const Operand* largest = &sources[0];
  for (const Operand& source : sources.subspan(1)) {
    if (stored_size(source) > stored_size(*largest)) largest = &source;
  }
  return largest->shape == shape ? largest->axis_order() : largest->expanded(shape).axis_order();
}

void emit_block_loop(Binding& binding, const Operand& target, const Shape& order,
                     std::span<const Operand> sources, BlockCode code) {
  const int64_t size = target.size();
  if (size == 0) return;
  std::vector<Operand> operands;
  operands.reserve(sources.size());
  for (const Operand& source : sources)
    operands.push_back(with_the_grain(binding, source, target.shape, order));
  const Shape axes = merge_axes(target.shape, order, operands);
  const size_t record = 1 + operands.size();

  const TypedKernels* typed = code.element_size == sizeof(float) ? nullptr : typed_loops();
  BlockLoop loop{.code = std::move(code),
                 .target = target.ref,
                 .target_element_size = static_cast<int64_t>(size_of(target.type)),
                 .gather = typed ? typed->gather : kernels<BlockKernels>().gather,
                 .rows = axes[record],
                 .columns = axes[0],
                 .outer_axes = axes.from(2 * record)};
  for (size_t i = 0; i < operands.size(); ++i) {
    const auto element_size = static_cast<uint8_t>(size_of(operands[i].type));
    loop.sources.push_back({.ref = operands[i].ref,
                            .row_stride = axes[record + 1 + i],
                            .column_stride = axes[1 + i],
                            .element_size = element_size});
    for (size_t at = 1 + i; at < loop.outer_axes.size(); at += record) loop.outer_axes[at] *= element_size;
  }

  // Shorter blocks never need more buffers.
  const int64_t element_size = loop.code.element_size;
  int64_t buffers = choose_blocks(loop, unbuffered_block);
  if (buffers > 0) {
    const int64_t length = buffer_budget / (buffers * element_size) / shortest_block * shortest_block;
    buffers = choose_blocks(loop, std::clamp(length, shortest_block, longest_block));
  }
  loop.blocks_per_row = ceil_div(loop.columns, loop.block_columns);
  loop.blocks_per_plane = loop.blocks_per_row * ceil_div(loop.rows, loop.block_rows);
  loop.block_count = loop.blocks_per_plane * (size / (loop.rows * loop.columns));
  if (buffers == 0 && loop.block_count == 1 && loop.rows == 1) return emit_single_call(binding, loop);

  loop.threads = binding.threads_for(loop.code.nanoseconds * static_cast<double>(size));
  loop.slot_bytes = round_up((record + loop.code.register_count) * sizeof(Slot), memory_alignment);
  loop.buffer_bytes =
      round_up(loop.block_rows * loop.block_columns * element_size + gather_slack, memory_alignment);
  loop.worker_bytes = loop.slot_bytes + buffers * loop.buffer_bytes;
  if (loop.worker_bytes > stack_bytes) loop.spill = binding.scratch(loop.threads * loop.worker_bytes);
  binding.step(std::move(loop));
}

}  // namespace lissom
