#include "ort/core/run_call.h"

#include <utility>

#include "base/check.h"
#include "lissom/device.h"
#include "ort/core/config.h"
#include "ort/core/environment.h"
#include "runtime/profile/trace.h"

namespace lissom::ort {
namespace {

bool is_at(std::span<const ValueInfo> declared, size_t position, std::string_view name) {
  return position < declared.size() && declared[position].name == name;
}

/// Strings are views of text that the result keeps alive, so they cannot move to another tensor.
bool can_hold(const Value& target, const Value& result) {
  if (target.kind() != result.kind() || (result.kind() != ValueKind::tensor && !result.device()))
    return false;
  const Tensor &to = target.any_tensor(), &from = result.any_tensor();
  return to.type() == from.type() && to.shape() == from.shape() && from.type() != ElementType::string;
}

}  // namespace

RunCall::RunCall(const Session& session, const OrtRunOptions* options)
    : session_(session),
      input_count_(session.inputs().size() + session.overridable_inputs().size()),
      values_(input_count_ + session.outputs().size()),
      entries_(options ? options->config.listed() : NamedTexts()) {
  if (!options) return;
  if (options->log_level != -1) logging_level(options->log_level);
  adapter_tensors_ = options->adapter_tensors;
  trace_prefix_ = options->trace_prefix;
  engine.cancel = &options->terminate;
  engine.provider_settings = &entries_;
  engine.stream = options->stream;
}

RunCall::~RunCall() = default;

size_t RunCall::input_position(std::string_view name, size_t guess) const {
  return is_at(session_.inputs(), guess, name) ? guess : session_.input_index(name);
}

size_t RunCall::output_position(std::string_view name, size_t guess) const {
  return is_at(session_.outputs(), guess, name) ? guess : session_.output_index(name);
}

void RunCall::leave_on(size_t output, const Device& device) {
  while (devices_.size() < outputs().size()) devices_.push_back(nullptr);
  devices_[output] = &device;
  engine.output_devices = devices_;
}

void RunCall::reuse(size_t output, Value tensor) {
  reused_.resize(outputs().size());
  reused_[output] = std::move(tensor);
}

void RunCall::execute() {
  const RunConfig config = read_run_config(entries_);
  if (adapter_tensors_) {
    for (const auto& [name, tensor] : *adapter_tensors_) inputs()[session_.input_index(name)] = tensor;
  }
  require_inputs();
  trace_prefix_.empty() ? session_.run_into(inputs(), outputs(), engine) : run_traced();
  // Only now is the shape known, which may depend on the inputs' values.
  for (size_t i = 0; i < reused_.size(); ++i) {
    if (!can_hold(reused_[i], outputs()[i])) continue;
    copy_tensor(outputs()[i], reused_[i]);
    outputs()[i] = reused_[i];
  }
  if (config.shrinks_memory) session_.trim();
}

// The engine checks this too, but ONNX Runtime has another code for it.
void RunCall::require_inputs() const {
  const std::span<const ValueInfo> declared = session_.inputs();
  for (size_t i = 0; i < declared.size(); ++i) {
    const ValueKind kind = declared[i].type.kind;
    if (values_[i].kind() == ValueKind::none && kind != ValueKind::optional && kind != ValueKind::none)
      fail(ErrorCode::fail, "input '{}' is missing", declared[i].name);
  }
}

void RunCall::run_traced() {
  Trace trace(trace_prefix_);
  std::vector<StepProfile> steps;
  RunOptions traced = engine;
  traced.profile = &steps;
  const Trace::Time start = Trace::now();
  session_.run_into(inputs(), outputs(), traced);
  trace.add_run(start, steps);
  trace.finish();
}

void check_output_count(size_t count) { check(count > 0, "no output is asked for"); }

const ValueInfo& input_at(const Session& session, size_t position) {
  const size_t required = session.inputs().size();
  return position < required ? session.inputs()[position] : session.overridable_inputs()[position - required];
}

}  // namespace lissom::ort
