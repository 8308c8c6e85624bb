// The steps and buffers that binding accumulates. Binding a plan and folding a constant both go through it.
#pragma once

#include <cstdint>
#include <forward_list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/check.h"
#include "base/function.h"
#include "graph/node.h"
#include "ops/core/operator.h"
#include "ops/core/run.h"

namespace lissom {

enum class Storage : uint8_t {
  constant,  // known at bind
  arena,     // computed by a step, at `offset` in the run's arena
  input,     // the graph's input number `index`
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
  /// The last step of the operator that made it. A caller may give one tensor as this output and as the
  /// input that it may replace, if no later step uses that.
  uint32_t written_by_step = 0;
  int64_t bytes = 0;     // that steps may touch; a constant has its value's instead
  int64_t reserved = 0;  // in the arena, where it may grow to this without a new plan
  int64_t offset = -1;   // until planned
  Value value;           // of a constant
};

struct Step {
  Closure<void(Run&)> body;
  double flops = 0;
  const Node* node = nullptr;  // the graph's node that it serves
  uint32_t signature = 0;      // where that node's types and shapes start in StepList::signatures
  uint32_t rebound_call = 0;   // from 1, if the step has been superseded: see Segment::current
  uint32_t slices = 0;         // how often 20 ms fit into the estimated time of its node
};

/// What came of binding a node: one of these three is set.
struct Bound {
  /// The outputs.
  std::vector<Operand> results;
  /// The inputs whose elements must be known first.
  SmallVector<uint32_t, 4> demanded;
  /// A graph to bind in the node's place, whose inputs are the node's last ones.
  const Graph* spliced = nullptr;
};

class StepList {
 public:
  /// A node whose inputs are all constants is evaluated at once, unless that takes more than
  /// `evaluation_limit` bytes, or long for so many, or the list already holds a thousand times as much.
  StepList(int thread_count, int64_t evaluation_limit);
  StepList(StepList&&) noexcept;
  ~StepList();

  StepList empty_like() const { return {threads_, evaluation_limit_}; }

  /// Errors name the node, as the model does.
  Bound bind(const Node& node, std::span<const Operand> inputs);

  Operand add_constant(Value value);
  Operand add_temporary(ElementType type, Shape shape, std::span<const int64_t> order = {});
  Ref add_buffer(Buffer buffer);

  /// Emits the step that copies between operands of one type and shape.
  void copy(const Operand& target, const Operand& source);
  /// Records that the steps so far may use the operand.
  void keep_alive(const Operand& operand);
  int threads_for(double nanoseconds) const;

  bool is_constant(const Operand& operand) const {
    return buffers[operand.ref.buffer].storage == Storage::constant;
  }
  /// Whether a tensor is all of its buffer, in row-major order.
  bool fills_its_buffer(const Operand& operand) const;
  /// The elements of a constant tensor, in row-major order: shared if they lie so, and otherwise copied.
  std::optional<Tensor> elements(const Operand& operand) const;

  /// Of a step's node: "float[1,3], int64[]" for errors, and "[1,3], [] -> [1]" for profiles.
  std::string describe_inputs(const Step& step) const;
  std::string describe_shapes(const Step& step) const;
  /// The kinds, types and shapes of its inputs, without captures, and then of its outputs.
  std::vector<Operand> signature_of(const Step& step) const;

  std::vector<Step> steps;
  std::vector<Buffer> buffers;  // number 0 is null
  uint32_t dynamic_count = 0;

 private:
  friend class Binding;

  Bound bind_nested(const Node& node, std::span<const Operand> inputs);
  std::vector<Operand> bind_whole(const Node& node, std::span<const Operand> inputs);
  /// If the inputs are constants, runs the steps from `first_step` now, and makes the buffers from
  /// `first_buffer` constants too.
  bool evaluate(size_t first_step, size_t first_buffer, std::span<const Operand> inputs,
                std::span<Operand> results);
  void discard_from(size_t first_step, size_t first_buffer);
  void record_signature(std::span<const Operand> operands);

  int threads_;
  int64_t evaluation_limit_;
  int64_t evaluated_bytes_ = 0;
  mutable double node_nanoseconds_ = 0;  // what threads_for has been told since bind() was called
  std::vector<int64_t> signatures_;
  std::vector<std::byte*> constant_bases_;
  std::map<int64_t, Operand> rooms_;
  std::forward_list<Node> called_nodes_;
  std::forward_list<std::string> texts_;
};

/// An operand for the whole of a value that lies at `ref`.
Operand whole_operand(const Value& value, Ref ref);
/// The base of the buffer that holds a value: null unless it is a tensor.
std::byte* address_of(const Value& value);
/// Its size: 0 unless it is a tensor.
int64_t bytes_of(const Value& value);

/// An error that says which node broke a rule, and with what inputs.
Error blamed(const Node& node, std::string_view inputs, ErrorCode code, const char* message);

}  // namespace lissom
