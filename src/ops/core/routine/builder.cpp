#include "ops/core/routine/builder.h"

#include <algorithm>
#include <utility>

#include "base/check.h"
#include "base/memory/allocation.h"
#include "graph/graph.h"
#include "kernels/copy/strided_copy.h"
#include "ops/core/binding.h"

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

std::span<const Operand> without_captures(const Node& node, std::span<const Operand> arguments) {
  return arguments.first(node.inputs.size() - node.capture_count);
}

}  // namespace

RoutineBuilder::RoutineBuilder(int thread_count, int64_t evaluation_limit)
    : threads_(thread_count), evaluation_limit_(evaluation_limit) {}
RoutineBuilder::~RoutineBuilder() = default;

void RoutineBuilder::start() {
  routine_.buffers.resize(1);
  routine_.arguments.clear();
  routine_.body.reset();
  body_.steps.clear();
  body_.called_nodes.clear();
  body_.texts.clear();
  nanoseconds_ = 0;
}

uint32_t RoutineBuilder::add_parameter(const Buffer& outer) {
  Buffer& parameter = routine_.buffers.emplace_back();
  parameter.bytes = outer.bytes;
  if (outer.storage == Storage::constant) {
    parameter.value = outer.value;
  } else {
    parameter.storage = Storage::input;
  }
  return static_cast<uint32_t>(routine_.buffers.size() - 1);
}

Ref RoutineBuilder::add_buffer(Buffer buffer) {
  if (buffer.storage == Storage::arena) require_memory(buffer.bytes);
  buffer.first_step = static_cast<uint32_t>(body_.steps.size());
  routine_.buffers.push_back(std::move(buffer));
  return {.buffer = static_cast<uint32_t>(routine_.buffers.size() - 1)};
}

Operand RoutineBuilder::add_constant(Value value) {
  const Ref ref = add_buffer({.value = std::move(value)});
  return whole_operand(routine_.buffers.back().value, ref);
}

Operand RoutineBuilder::add_temporary(ElementType type, Shape shape, std::span<const int64_t> order) {
  const int64_t bytes = element_count(shape) * static_cast<int64_t>(size_of(type));
  Operand operand(type, std::move(shape), add_buffer({.storage = Storage::arena, .bytes = bytes}));
  if (!order.empty()) operand.strides = dense_strides(operand.shape, order);
  return operand;
}

int RoutineBuilder::threads_for(double nanoseconds) {
  nanoseconds_ += nanoseconds;
  // Handing work to a spinning thread and fetching its results from its cache takes microseconds.
  constexpr double least_per_thread = 4000;
  return static_cast<int>(std::clamp<double>(nanoseconds / least_per_thread, 1, threads_));
}

void RoutineBuilder::copy(const Operand& target, const Operand& source) {
  if (target.size() == 0) return;
  check_view(target, routine_.buffers);
  check_view(source, routine_.buffers);
  constexpr double bytes_per_nanosecond = 20;
  const size_t element_size = size_of(target.type);
  const int threads = threads_for(static_cast<double>(target.size() * element_size) / bytes_per_nanosecond);
  body_.steps.push_back(
      {.body = [plan = StridedCopy(element_size, target.shape, target.strides, source.strides),
                to = target.ref, from = source.ref, threads](Run& run) {
        if (threads == 1) return plan.run(run.data(to), run.data(from));
        run.parallel_ranges(threads, plan.piece_count(), 1, [&](int64_t begin, int64_t end, int) {
          plan.run(run.data(to), run.data(from), begin, end);
        });
      }});
}

Routine& RoutineBuilder::bind(const Node& node) {
  routine_.first_own_buffer = static_cast<uint32_t>(routine_.buffers.size());
  const std::span<const Operand> arguments = routine_.arguments;
  const bool has_alias_target = arguments.size() > node.inputs.size();
  alias_target_ = has_alias_target ? arguments.back() : Operand();
  try {
    Outcome outcome = bind_nested(node, arguments.first(node.inputs.size()));
    routine_.results = std::move(outcome.results);
    routine_.demanded = std::move(outcome.demanded);
    routine_.spliced = outcome.spliced;
  } catch (const Error& error) {
    throw blamed(node, CallSignature(without_captures(node, arguments), {}).describe_inputs(), error.code(),
                 error.what());
  }
  make_strings_own_their_text();
  if (!body_.steps.empty()) body_.signature = {without_captures(node, arguments), routine_.results};
  if (has_alias_target && !routine_.results.empty()) routine_.results.push_back(alias_target_);
  return complete();
}

Routine& RoutineBuilder::copy_argument() {
  routine_.first_own_buffer = static_cast<uint32_t>(routine_.buffers.size());
  const Operand& source = routine_.arguments[0];
  routine_.results = {add_temporary(source.type, source.shape)};
  body_.signature = {};
  routine_.demanded.clear();
  routine_.spliced = nullptr;
  copy(routine_.results[0], source);
  return complete();
}

Routine& RoutineBuilder::complete() {
  if (body_.steps.empty()) return routine_;
  body_.slices = static_cast<uint32_t>(std::min(nanoseconds_ / 20e6, 1e9));
  routine_.body = std::make_shared<RoutineBody>(std::move(body_));
  return routine_;
}

/// An evaluated string may point into the text of this routine or of an argument, and outlive both.
void RoutineBuilder::make_strings_own_their_text() {
  for (Operand& result : routine_.results) {
    if (result.type != ElementType::string || result.ref.buffer < routine_.first_own_buffer) continue;
    if (const std::optional<Tensor> strings = elements_of(result, routine_.buffers))
      result = add_constant(strings->clone());
  }
}

RoutineBuilder::Outcome RoutineBuilder::bind_nested(const Node& node, std::span<const Operand> inputs) {
  std::vector<Buffer>& buffers = routine_.buffers;
  const size_t first_step = body_.steps.size(), first_buffer = buffers.size();
  Binding binding(*this, node, inputs);
  try {
    binding.bind();
  } catch (const Error&) {
    // A rule that lacked elements went on with symbols, and a fused node lets its parts explain.
    if (binding.demanded_.empty() && !node.unfused) throw;
    binding.guard(false);
  }
  if (!binding.demanded_.empty() || binding.declined()) {
    discard_steps_from(first_step);
    buffers.resize(first_buffer);
    if (!binding.demanded_.empty()) return {.demanded = std::move(binding.demanded_)};
    if (!node.unfused) fail(ErrorCode::not_implemented, "the operator does not take such inputs");
    return {.spliced = node.unfused.get()};
  }
  if (binding.spliced_) return {.spliced = binding.spliced_};

  Outcome outcome{.results = std::move(binding.results_)};
  for (const Operand& result : outcome.results) check_view(result, buffers);
  if (body_.steps.size() == first_step) return outcome;
  const bool repeatable = !node.op->traits.random && !node.has_subgraphs();
  if (repeatable && evaluate(first_step, first_buffer, inputs, outcome.results)) return outcome;
  for (Buffer& buffer : std::span(buffers).subspan(first_buffer)) {
    if (!buffer.written_before_step) buffer.written_before_step = static_cast<uint32_t>(body_.steps.size());
  }
  return outcome;
}

std::vector<Operand> RoutineBuilder::bind_whole(const Node& node, std::span<const Operand> inputs) {
  Outcome outcome = bind_nested(node, inputs);
  if (!outcome.demanded.empty() || std::ranges::any_of(outcome.results, &Operand::pending)) {
    fail(ErrorCode::not_implemented, "the shape of its part {} depends on computed values", node.type);
  }
  if (!outcome.spliced) return std::move(outcome.results);

  const Graph& graph = *outcome.spliced;
  std::vector<Operand> values(graph.edges.size());
  const auto operand_of = [&](const Edge* edge) {
    if (!edge) return Operand();
    return edge->constant ? add_constant(edge->constant->tensor.get()) : values[edge->id];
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
  for (const Edge* edge : graph.outputs) outcome.results.push_back(operand_of(edge));
  return std::move(outcome.results);
}

bool RoutineBuilder::evaluate(size_t first_step, size_t first_buffer, std::span<const Operand> inputs,
                              std::span<Operand> results) {
  if (!std::ranges::all_of(inputs, [&](const Operand& input) { return is_constant(input); })) return false;
  std::vector<Buffer>& buffers = routine_.buffers;
  const std::span<Buffer> made = std::span(buffers).subspan(first_buffer);
  int64_t allowance = evaluation_limit_;
  for (const Buffer& buffer : made) {
    allowance -= buffer.bytes;
    if (allowance < 0) return false;
  }
  // Unlike a step, an evaluation cannot be cancelled, and its result stays.
  constexpr double nanoseconds_per_byte = 100;
  if (nanoseconds_ > nanoseconds_per_byte * static_cast<double>(evaluation_limit_) ||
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
    constant_bases_[first_buffer + i] = address_of(buffer.value);
  }
  ConstantRun run(buffers, constant_bases_, body_.texts);
  for (const Step& step : std::span(body_.steps).subspan(first_step)) step.body(run);
  discard_steps_from(first_step);
  for (Operand& result : results) {
    if (result.pending) result = whole_operand(buffers[result.ref.buffer].value, result.ref);
  }
  return true;
}

void RoutineBuilder::discard_steps_from(size_t first_step) {
  body_.steps.erase(body_.steps.begin() + static_cast<ptrdiff_t>(first_step), body_.steps.end());
}

}  // namespace lissom
