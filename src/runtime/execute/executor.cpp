#include "runtime/execute/executor.h"

#include <algorithm>
#include <cstring>

#include "base/check.h"
#include "base/features.h"
#include "base/memory/allocation.h"
#include "lissom/device.h"
#include "runtime/profile/nvtx.h"
#include "runtime/profile/step_profile.h"
#include "runtime/schedule/arena_poison.h"

namespace lissom {
namespace {

template <class T>
void append_bytes(std::string& key, const T* data, size_t count) {
  if (count) key.append(reinterpret_cast<const char*>(data), count * sizeof(T));
}

void append_signature(std::string& key, const Value& value) {
  key += static_cast<char>(value.kind());
  if (value.kind() != ValueKind::tensor) return;
  const Tensor& tensor = value.tensor();
  const size_t header = tensor.rank() * element_type_count + static_cast<size_t>(tensor.type());
  append_bytes(key, &header, 1);
  append_bytes(key, tensor.shape().data(), tensor.rank());
}

void append_elements(std::string& key, const Tensor& tensor) {
  if (tensor.type() != ElementType::string) {
    return append_bytes(key, static_cast<const std::byte*>(tensor.data()), tensor.byte_size());
  }
  for (const std::string_view text : tensor.values<std::string_view>())
    key += format_text("{}:{}", text.size(), text);
}

const Nvtx* attached_nvtx() {
  const auto attach = if_linked<attach_nvtx>();
  return attach ? attach() : nullptr;
}

void check_fits(const Graph& graph, size_t index, const Value& given, ElementType type, const Shape& shape) {
  const Tensor& tensor = given.tensor();
  check(
      tensor.type() == type && tensor.shape() == shape,
      "the tensor given for output '{}' is {}{}, but the result is {}{}",
      index < graph.declared_outputs.size() ? graph.declared_outputs[index].name : graph.outputs[index]->name,
      tensor.type(), tensor.shape(), type, shape);
}

}  // namespace

Executor::Executor(const Graph& graph, int threads)
    : graph_(graph), threads_(threads), plans_(graph, threads) {}
Executor::~Executor() = default;

void Executor::execute(std::span<const Value> inputs, std::span<Value> outputs, const RunOptions& options) {
  std::optional<NvtxRange> range;
  if (const Nvtx* nvtx = attached_nvtx()) range.emplace(*nvtx, "run", graph_.name);
  inputs_ = inputs;
  outputs_ = outputs;
  cancel_ = options.cancel;
  if (options.profile) start_ = std::chrono::steady_clock::now();
  try {
    walk(options);
  } catch (...) {
    end_run();
    throw;
  }
  end_run();
}

void Executor::release_memory() {
  arena_.reset();
  arena_bytes_ = 0;
  recycler_ = {};
  for (const auto& [graph, executor] : subgraphs_) executor->release_memory();
}

void Executor::walk(const RunOptions& options) {
  check_cancelled();
  plans_.begin_run();
  enter(first_segment(), nullptr);
  for (run_steps(options.profile); segment_->suspension; run_steps(options.profile)) {
    enter(next_segment(*segment_), segment_);
  }
  collect_outputs();
}

void Executor::end_run() {
  protected_inputs_.clear();
  dynamic_values_.clear();
  texts_.clear();
}

Segment& Executor::first_segment() {
  key_.clear();
  for (const Value& input : inputs_) append_signature(key_, input);
  return plans_.next(nullptr, key_, [&] { return entry_with(inputs_); });
}

Segment& Executor::next_segment(Segment& parent) {
  key_.clear();
  for (const uint32_t index : parent.suspension->pending_values)
    append_signature(key_, dynamic_values_[index]);
  for (const Operand& operand : parent.data_inputs) append_elements(key_, value(operand).tensor());
  return plans_.next(&parent, key_, [&] {
    std::vector<Value> data_inputs;
    for (const Operand& operand : parent.data_inputs) data_inputs.push_back(value(operand));
    return entry_after(parent, data_inputs, dynamic_values_);
  });
}

void Executor::enter(Segment& segment, const Segment* parent) {
  if (segment.schedule.arena_bytes > arena_bytes_) grow_arena(segment.schedule.arena_bytes, parent);
  segment_ = &segment;
  dynamic_values_.resize(segment.schedule.dynamic_count);
  if (segment.arena != static_cast<std::byte*>(arena_.get())) locate_buffers(segment);
  if (!segment.suspension) protect_inputs(segment);
  for (const Slot& slot : segment.slots) {
    if (slot.storage == Storage::output) provide_output(slot.index);
    const Value& held = slot.storage == Storage::output  ? outputs_[slot.index]
                        : slot.storage == Storage::input ? inputs_[slot.index]
                                                         : dynamic_values_[slot.index];
    segment.bases[slot.buffer] = address_of(held);
  }
  for (const uint32_t i : segment.slot_addresses)
    segment.addresses[i] = segment.bases[segment.schedule.numbers[i]];
}

void Executor::locate_buffers(Segment& segment) {
  auto* arena = static_cast<std::byte*>(arena_.get());
  segment.arena = arena;
  for (size_t i = 0; i < segment.bases.size(); ++i) {
    const Buffer& buffer = segment.schedule.buffers[i];
    if (buffer.storage == Storage::arena && buffer.used) segment.bases[i] = arena + buffer.offset;
  }
  for (size_t i = 0; i < segment.addresses.size(); ++i)
    segment.addresses[i] = segment.bases[segment.schedule.numbers[i]];
}

void Executor::grow_arena(int64_t bytes, const Segment* parent) {
  check(static_cast<uint64_t>(bytes) <= PTRDIFF_MAX / 2, "the run needs {} bytes, more than can be addressed",
        bytes);
  if (!parent) {
    arena_.reset();
    arena_bytes_ = 0;
  }
  bytes += bytes / 8;  // untouched pages are free, and the next shape may be a little larger
  std::shared_ptr<void> grown = allocate_scratch(bytes);
  if (parent) {
    for (const Buffer& buffer : parent->suspension->entry.buffers) {
      if (buffer.storage != Storage::arena) continue;
      std::memcpy(static_cast<std::byte*>(grown.get()) + buffer.offset,
                  static_cast<const std::byte*>(arena_.get()) + buffer.offset, buffer.bytes);
    }
  }
  arena_ = std::move(grown);
  arena_bytes_ = bytes;
}

/// Steps write outputs while later ones still read inputs, so an input that the caller also gave as an
/// output is copied, unless the one operator that reads it is ready to update it in place.
void Executor::protect_inputs(const Segment& last) {
  for (const Slot& slot : last.slots) {
    if (slot.storage != Storage::output || outputs_[slot.index].kind() != ValueKind::tensor) continue;
    const Value& output = outputs_[slot.index];
    for (uint32_t i = 0; i < inputs_.size(); ++i) {
      if (!share_memory(output, inputs_[i]) ||
          (slot.updates_input == i && address_of(output) == address_of(inputs_[i])))
        continue;
      if (protected_inputs_.empty()) protected_inputs_.assign(inputs_.begin(), inputs_.end());
      protected_inputs_[i] = protected_inputs_[i].clone();
      inputs_ = protected_inputs_;
    }
  }
}

void Executor::provide_output(uint32_t index) {
  const Operand& result = segment_->outputs[index];
  Value& output = outputs_[index];
  if (output.kind() == ValueKind::none || result.type == ElementType::string) {
    output = recycler_.make(index, result.type, result.shape);
  } else {
    check_fits(graph_, index, output, result.type, result.shape);
  }
}

void Executor::run_steps(std::vector<StepProfile>* profile) {
  const Schedule& schedule = segment_->schedule;
  const size_t first_entry = profile ? profile->size() : 0;
  if (profile) profile->resize(first_entry + schedule.steps.size());
  const Nvtx* nvtx = attached_nvtx();
  ArenaPoison poison(schedule.buffers, static_cast<std::byte*>(arena_.get()), arena_bytes_);
  for (const Schedule::FlatStep& step : schedule.steps) {
    poison.begin_step();
    check_cancelled();
    const Schedule::Call& call = schedule.calls[step.call];
    std::optional<NvtxRange> range;
    if (nvtx) range.emplace(*nvtx, operator_of(call.node), call.node ? call.node->label() : "");
    std::optional<StepTimer> timer;
    if (profile) timer.emplace((*profile)[first_entry + (&step - schedule.steps.data())], start_);
    bases_ = segment_->addresses.data() + step.first_number;
    numbers_ = schedule.numbers.data() + step.first_number;
    slices_ = step.slices;
    try {
      step.body(*this);
    } catch (const Error& error) {
      if (!call.node) throw;
      throw blamed(*call.node, call.body->signature.describe_inputs(), error.code(), error.what());
    }
    if (free_dead_) free_dead_(schedule, step, dynamic_values_);
  }
  bases_ = segment_->bases.data();
  numbers_ = nullptr;
  if (!profile) return;

  // Described afterwards, so as not to disturb the steps' caches, and off the clock.
  const auto pause = std::chrono::steady_clock::now();
  for (const Schedule::Call& call : schedule.calls) {
    if (call.body) describe_steps(call.node, *call.body, profile->data() + first_entry + call.first_step);
  }
  start_ += std::chrono::steady_clock::now() - pause;
}

void Executor::collect_outputs() {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Operand& result = segment_->outputs[i];
    Value& output = outputs_[i];
    if (result.kind == ValueKind::tensor) {
      if (result.type == ElementType::string) output = output.clone();  // its text belongs to the run
      continue;
    }
    const Value& held = *held_value(result.ref.buffer);
    const bool in_place = output.kind() == ValueKind::tensor && held.kind() == ValueKind::tensor &&
                          held.tensor().type() != ElementType::string;
    if (!in_place) {
      output = held;
      continue;
    }
    check_fits(graph_, i, output, held.tensor().type(), held.shape());
    if (held.tensor().size())
      std::memmove(output.tensor().data(), held.tensor().data(), held.tensor().byte_size());
  }
}

const Buffer& Executor::buffer_of(uint32_t number) const {
  return segment_->schedule.buffers[numbers_ ? numbers_[number] : number];
}

const Value* Executor::held_value(uint32_t buffer) const {
  const Buffer& held = buffer_of(buffer);
  switch (held.storage) {
    case Storage::constant: return &held.value;
    case Storage::input: return &inputs_[held.index];
    case Storage::dynamic: return &dynamic_values_[held.index];
    default: return nullptr;
  }
}

const Value* Executor::given_output(const Edge* edge) const {
  const auto found = std::ranges::find(graph_.outputs, edge);
  if (found == graph_.outputs.end()) return nullptr;
  const Value& given = outputs_[found - graph_.outputs.begin()];
  const auto overlaps = [&](const Value& other) { return &other != &given && share_memory(other, given); };
  const bool is_shared = std::ranges::any_of(inputs_, overlaps) || std::ranges::any_of(outputs_, overlaps);
  return given.kind() == ValueKind::tensor && !is_shared ? &given : nullptr;
}

void Executor::set_value(Ref output, Value value) {
  if (value.kind() == ValueKind::sequence) free_dead_ = if_linked<free_dead_sequences>();
  dynamic_values_[buffer_of(output.buffer).index] = std::move(value);
}

std::string_view Executor::keep_text(std::string_view text) { return texts_.emplace_front(text); }

void Executor::call(const Graph& graph, std::span<const Value> inputs, std::span<Value> outputs) {
  std::unique_ptr<Executor>& executor = subgraphs_[&graph];
  if (!executor) executor = std::make_unique<Executor>(graph, threads_);
  executor->execute(inputs, outputs, {.cancel = cancel_});
}

}  // namespace lissom
