#include "ops/core/steps/step_list.h"

#include <algorithm>

#include "base/memory/allocation.h"
#include "graph/graph.h"
#include "kernels/copy/strided_copy.h"
#include "ops/core/binding.h"
#include "ops/core/steps/memory_check.h"

namespace lissom {
namespace {

/// Runs the steps of one node whose inputs are constants, on buffers that then become constants too.
class ConstantRun final : public Run {
 public:
  ConstantRun(std::vector<Buffer>& buffers, std::vector<std::byte*>& bases,
              std::forward_list<std::string>& texts)
      : buffers_(buffers), texts_(texts) {
    bases_ = bases.data();
  }

  void set_value(Ref output, Value value) override { buffers_[output.buffer].value = std::move(value); }
  std::string_view keep_text(std::string_view text) override { return texts_.emplace_front(text); }
  void call(const Graph&, std::span<const Value>, std::span<Value>) override {
    fail(ErrorCode::fail, "a subgraph cannot run while binding");
  }

 private:
  const Value* held_value(uint32_t buffer) const override { return &buffers_[buffer].value; }

  std::vector<Buffer>& buffers_;
  std::forward_list<std::string>& texts_;
};

/// Reads one list that record_signature wrote.
std::string describe_list(const int64_t*& next, bool with_types) {
  std::string list;
  for (int64_t count = *next++; count > 0; --count) {
    const auto kind = static_cast<ValueKind>(next[0]);
    const auto type = static_cast<ElementType>(next[1]);
    const std::span<const int64_t> shape(next + 3, static_cast<size_t>(next[2]));
    next += 3 + shape.size();
    if (kind == ValueKind::tensor) {
      append_item(list, format_text("{}{}", with_types ? name_of(type) : "", shape));
    } else if (with_types || kind != ValueKind::none) {
      append_item(list, name_of(kind));
    }
  }
  return list;
}

}  // namespace

Operand whole_operand(const Value& value, Ref ref) {
  if (value.kind() == ValueKind::tensor) return {value.tensor().type(), value.shape(), ref};
  Operand operand;
  operand.kind = value.kind();
  operand.ref = ref;
  return operand;
}

std::byte* address_of(const Value& value) {
  if (value.kind() != ValueKind::tensor) return nullptr;
  return static_cast<std::byte*>(const_cast<void*>(value.tensor().data()));
}

int64_t bytes_of(const Value& value) {
  return value.kind() == ValueKind::tensor ? static_cast<int64_t>(value.tensor().byte_size()) : 0;
}

Error blamed(const Node& node, std::string_view inputs, ErrorCode code, const char* message) {
  return {code, format_text("node '{}' ({}){}{}: {}", node.label(), node.type,
                            inputs.empty() ? "" : " with inputs ", inputs, message)};
}

StepList::StepList(int thread_count, int64_t evaluation_limit)
    : buffers(1), threads_(thread_count), evaluation_limit_(evaluation_limit) {}
StepList::StepList(StepList&&) noexcept = default;
StepList::~StepList() = default;

Ref StepList::add_buffer(Buffer buffer) {
  if (buffer.storage == Storage::arena) require_memory(buffer.bytes);
  buffer.first_step = buffer.last_step = static_cast<uint32_t>(steps.size());
  buffers.push_back(std::move(buffer));
  return {.buffer = static_cast<uint32_t>(buffers.size() - 1)};
}

Operand StepList::add_constant(Value value) {
  const Ref ref = add_buffer({.value = std::move(value)});
  return whole_operand(buffers.back().value, ref);
}

Operand StepList::add_temporary(ElementType type, Shape shape, std::span<const int64_t> order) {
  const int64_t bytes = element_count(shape) * static_cast<int64_t>(size_of(type));
  Operand operand(type, std::move(shape), add_buffer({.storage = Storage::arena, .bytes = bytes}));
  if (!order.empty()) operand.strides = dense_strides(operand.shape, order);
  return operand;
}

void StepList::keep_alive(const Operand& operand) {
  if (steps.empty()) return;
  Buffer& buffer = buffers[operand.ref.buffer];
  buffer.used = true;
  buffer.last_step = std::max(buffer.last_step, static_cast<uint32_t>(steps.size() - 1));
}

int StepList::threads_for(double nanoseconds) const {
  node_nanoseconds_ += nanoseconds;
  // Handing work to a spinning thread and fetching its results from its cache takes microseconds.
  constexpr double least_per_thread = 4000;
  return static_cast<int>(std::clamp<double>(nanoseconds / least_per_thread, 1, threads_));
}

void StepList::copy(const Operand& target, const Operand& source) {
  if (target.size() == 0) return;
  check_view(target, buffers);
  check_view(source, buffers);
  constexpr double bytes_per_nanosecond = 20;
  const size_t element_size = size_of(target.type);
  const int threads = threads_for(static_cast<double>(target.size() * element_size) / bytes_per_nanosecond);
  steps.push_back({.body = [plan = StridedCopy(element_size, target.shape, target.strides, source.strides),
                            to = target.ref, from = source.ref, threads](Run& run) {
    if (threads == 1) return plan.run(run.data(to), run.data(from));
    run.parallel_ranges(threads, plan.piece_count(), 1, [&](int64_t begin, int64_t end, int) {
      plan.run(run.data(to), run.data(from), begin, end);
    });
  }});
  keep_alive(target);
  keep_alive(source);
}

bool StepList::fills_its_buffer(const Operand& operand) const {
  return operand.ref.offset == 0 && operand.contiguous() &&
         buffers[operand.ref.buffer].bytes == operand.size() * static_cast<int64_t>(size_of(operand.type));
}

std::optional<Tensor> StepList::elements(const Operand& operand) const {
  if (operand.kind != ValueKind::tensor || !is_constant(operand)) return std::nullopt;
  const Tensor& whole_buffer = buffers[operand.ref.buffer].value.tensor();
  if (operand.size() == 0) return Tensor(operand.type, operand.shape);
  if (!whole_buffer.data()) return std::nullopt;  // given up after packing
  const std::byte* start = static_cast<const std::byte*>(whole_buffer.data()) + operand.ref.offset;
  if (operand.contiguous()) return Tensor::view(operand.type, operand.shape, start, whole_buffer.owner());
  Tensor copy(operand.type, operand.shape);
  StridedCopy(size_of(operand.type), operand.shape, dense_strides(operand.shape), operand.strides)
      .run(copy.data(), start);
  return copy;
}

Bound StepList::bind(const Node& node, std::span<const Operand> inputs) {
  const size_t first_step = steps.size();
  const auto signature = static_cast<uint32_t>(signatures_.size());
  Bound bound;
  node_nanoseconds_ = 0;
  try {
    bound = bind_nested(node, inputs);
  } catch (const Error& error) {
    record_signature(inputs.first(inputs.size() - node.capture_count));
    const int64_t* recorded = &signatures_[signature];
    throw blamed(node, describe_list(recorded, true), error.code(), error.what());
  }
  if (steps.size() > first_step) {
    record_signature(inputs.first(inputs.size() - node.capture_count));
    record_signature(bound.results);
  }
  for (size_t i = first_step; i < steps.size(); ++i) {
    steps[i].node = &node;
    steps[i].signature = signature;
    steps[i].slices = static_cast<uint32_t>(std::min(node_nanoseconds_ / 20e6, 1e9));
  }
  return bound;
}

Bound StepList::bind_nested(const Node& node, std::span<const Operand> inputs) {
  const size_t first_step = steps.size();
  const size_t first_buffer = buffers.size();
  Binding binding(*this, node, inputs);
  try {
    binding.bind();
  } catch (const Error&) {
    // A rule that lacked elements went on with symbols, and a fused node lets its parts explain.
    if (binding.demanded_.empty() && !node.unfused) throw;
    binding.guard(false);
  }
  if (!binding.demanded_.empty() || binding.declined()) {
    discard_from(first_step, first_buffer);
    if (!binding.demanded_.empty()) return {.demanded = std::move(binding.demanded_)};
    if (!node.unfused) fail(ErrorCode::not_implemented, "the operator does not take such inputs");
    return {.spliced = node.unfused.get()};
  }
  if (binding.spliced_) return {.spliced = binding.spliced_};

  Bound bound{.results = std::move(binding.results_)};
  for (const Operand& result : bound.results) check_view(result, buffers);
  if (steps.size() == first_step) return bound;
  const bool repeatable = !node.op->traits.random && !node.has_subgraphs();
  if (repeatable && evaluate(first_step, first_buffer, inputs, bound.results)) return bound;
  for (const Operand& input : inputs) keep_alive(input);
  for (size_t i = first_buffer; i < buffers.size(); ++i) {
    if (!buffers[i].used) buffers[i].written_by_step = static_cast<uint32_t>(steps.size() - 1);
    buffers[i].used = true;
    buffers[i].last_step = static_cast<uint32_t>(steps.size() - 1);
  }
  for (const Operand& result : bound.results) keep_alive(result);  // it may lie in another node's buffer
  return bound;
}

std::vector<Operand> StepList::bind_whole(const Node& node, std::span<const Operand> inputs) {
  Bound bound = bind_nested(node, inputs);
  if (!bound.demanded.empty() || std::ranges::any_of(bound.results, &Operand::pending)) {
    fail(ErrorCode::not_implemented, "the shape of its part {} depends on computed values", node.type);
  }
  if (!bound.spliced) return std::move(bound.results);

  const Graph& graph = *bound.spliced;
  std::vector<Operand> values(graph.edges.size());
  const auto operand_of = [&](const Edge* edge) {
    if (!edge) return Operand();
    return edge->constant ? add_constant(edge->constant->tensor) : values[edge->id];
  };
  inputs = inputs.last(graph.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) values[graph.inputs[i]->id] = inputs[i];
  for (const auto& part : graph.nodes) {
    std::vector<Operand> arguments;
    for (const Edge* edge : part->inputs) arguments.push_back(operand_of(edge));
    const std::vector<Operand> results = bind_whole(*part, arguments);
    for (size_t i = 0; i < results.size(); ++i) {
      if (part->outputs[i]) values[part->outputs[i]->id] = results[i];
    }
  }
  for (const Edge* edge : graph.outputs) bound.results.push_back(operand_of(edge));
  return std::move(bound.results);
}

bool StepList::evaluate(size_t first_step, size_t first_buffer, std::span<const Operand> inputs,
                        std::span<Operand> results) {
  if (!std::ranges::all_of(inputs, [&](const Operand& input) { return is_constant(input); })) return false;
  const std::span<Buffer> made = std::span(buffers).subspan(first_buffer);
  int64_t allowance = evaluation_limit_;
  for (const Buffer& buffer : made) {
    allowance -= buffer.bytes;
    if (allowance < 0) return false;
  }
  // Unlike a step, an evaluation cannot be cancelled, and its result stays.
  constexpr double nanoseconds_per_byte = 100;
  if (node_nanoseconds_ > nanoseconds_per_byte * static_cast<double>(evaluation_limit_) ||
      evaluated_bytes_ / 1024 > evaluation_limit_) {
    return false;
  }
  evaluated_bytes_ += evaluation_limit_ - allowance;
  constant_bases_.resize(buffers.size());
  for (const Operand& input : inputs)
    constant_bases_[input.ref.buffer] = address_of(buffers[input.ref.buffer].value);
  for (size_t i = 0; i < made.size(); ++i) {
    Buffer& buffer = made[i];
    if (buffer.storage == Storage::arena) buffer.value = Tensor(ElementType::u8, {buffer.bytes});
    buffer.storage = Storage::constant;
    buffer.used = false;
    constant_bases_[first_buffer + i] = address_of(buffer.value);
  }
  ConstantRun run(buffers, constant_bases_, texts_);
  for (size_t i = first_step; i < steps.size(); ++i) steps[i].body(run);
  steps.erase(steps.begin() + static_cast<ptrdiff_t>(first_step), steps.end());
  for (Operand& result : results) {
    if (result.pending) result = whole_operand(buffers[result.ref.buffer].value, result.ref);
  }
  return true;
}

void StepList::discard_from(size_t first_step, size_t first_buffer) {
  steps.erase(steps.begin() + static_cast<ptrdiff_t>(first_step), steps.end());
  buffers.resize(first_buffer);
  rooms_.clear();
}

void StepList::record_signature(std::span<const Operand> operands) {
  signatures_.push_back(std::ssize(operands));
  for (const Operand& operand : operands) {
    signatures_.insert(signatures_.end(), {static_cast<int64_t>(operand.kind),
                                           static_cast<int64_t>(operand.type), std::ssize(operand.shape)});
    signatures_.insert(signatures_.end(), operand.shape.begin(), operand.shape.end());
  }
}

std::vector<Operand> StepList::signature_of(const Step& step) const {
  std::vector<Operand> operands;
  const int64_t* next = &signatures_[step.signature];
  for (int list = 0; list < 2; ++list) {
    for (int64_t count = *next++; count > 0; --count, next += 3 + next[2]) {
      Operand& operand = operands.emplace_back();
      operand.kind = static_cast<ValueKind>(next[0]);
      operand.type = static_cast<ElementType>(next[1]);
      operand.shape = Shape(std::span(next + 3, static_cast<size_t>(next[2])));
    }
  }
  return operands;
}

std::string StepList::describe_inputs(const Step& step) const {
  const int64_t* next = &signatures_[step.signature];
  return describe_list(next, true);
}

std::string StepList::describe_shapes(const Step& step) const {
  if (!step.node) return {};
  const int64_t* next = &signatures_[step.signature];
  const std::string inputs = describe_list(next, false);
  return format_text("{} -> {}", inputs, describe_list(next, false));
}

}  // namespace lissom
