// The memory that operands are views of.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "ops/core/operand.h"

namespace lissom {

enum class Storage : uint8_t {
  constant,  // known at bind
  arena,     // computed by a step, at `offset` in the run's arena
  input,     // given by the caller: to a graph, its input number `index`
  output,    // computed by a step, straight into the graph's output number `index`
  dynamic,   // the value number `index` among those that steps allocate themselves
};

struct Buffer {
  Storage storage = Storage::constant;
  bool used = false;  // by a step
  uint32_t index = 0;
  /// The steps during which it must exist.
  uint32_t first_step = 0;
  uint32_t last_step = 0;
  /// A buffer whose memory this one may take over, if that is last used in `first_step`.
  uint32_t may_replace = 0;
  /// The end of the steps of the operator that made it. A caller may give one tensor as this output and as
  /// the input that it may replace, if no later step uses that.
  uint32_t written_before_step = 0;
  int64_t bytes = 0;     // that steps may touch; a constant has its value's instead
  int64_t reserved = 0;  // in the arena, where it may grow to this without a new plan
  int64_t offset = -1;   // until planned
  Value value;           // of a constant
};

/// An operand for the whole of a value that lies at `ref`.
Operand whole_operand(const Value& value, Ref ref);
/// The base of the buffer that holds a value: null unless it is a tensor.
std::byte* address_of(const Value& value);
/// Its size: 0 unless it is a tensor.
int64_t bytes_of(const Value& value);

/// Whether a tensor is all of its buffer, in row-major order.
bool fills_its_buffer(const Operand& operand, std::span<const Buffer> buffers);
/// The elements of a constant tensor, in row-major order: shared if they lie so, and otherwise copied.
std::optional<Tensor> elements_of(const Operand& operand, std::span<const Buffer> buffers);

struct ByteRange {
  int64_t begin = 0, end = 0;
};

/// From the lowest element of a tensor to the end of its highest, within its buffer. Empty if it has none.
ByteRange bytes_reached(const Operand& view);
/// Throws unless all elements of the view lie inside its buffer.
void check_view(const Operand& view, std::span<const Buffer> buffers);

}  // namespace lissom
