// Running a session: directly, on another thread, or through an I/O binding.
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ort/c_api/hosting.h"
#include "ort/c_api/session.h"
#include "ort/c_api/values.h"
#include "ort/core/background.h"
#include "ort/core/io_binding.h"
#include "ort/core/run_call.h"

struct OrtIoBinding : lissom::ort::IoBinding {
  explicit OrtIoBinding(const OrtSession& owner) : session(owner) {}

  OrtSession session;
};

namespace lissom::ort {
namespace {

Value buffer_in(const OrtValue& output) { return output.is_plain_tensor() ? output.borrowed() : Value(); }

/// Gives a result to the caller's value, unless it has been written there.
void deliver(const Value& result, const ValueInfo& declared, OrtValue& output) {
  if (output.kind != ValueKind::tensor) {
    output = OrtValue(result, &declared.type);
  } else if (output.data != result.any_tensor().data()) {
    output.assign(result);
  }
}

struct BoundOrtValue final : BoundValue {
  explicit BoundOrtValue(const OrtValue& given) : value(given) {}

  Value read(const ValueInfo&) const override { return value.borrowed(); }
  Value buffer() const override { return buffer_in(value); }
  void receive(const Value& result, const ValueInfo& output) override { deliver(result, output, value); }

  OrtValue value;
};

/// The arguments of RunAsync, which its caller need not keep.
struct DeferredRun {
  void run(const OrtRunOptions* options, std::span<OrtValue*> outputs) const {
    SmallVector<const char*, 16> texts;
    SmallVector<const OrtValue*, 16> values;
    for (const std::string& name : names) texts.push_back(name.c_str());
    for (const OrtValue& input : inputs) values.push_back(&input);
    const std::span<const char* const> listed = texts;
    run_on_values(session, options, listed.first(inputs.size()), values, listed.subspan(inputs.size()),
                  outputs);
  }

  Session session;
  std::vector<std::string> names;  // the inputs', then the outputs'
  std::vector<OrtValue> inputs;
};

OrtValue* new_bound_output(const OrtIoBinding& binding, const IoBinding::Entry& entry) {
  if (entry.given) return new OrtValue(static_cast<const BoundOrtValue&>(*entry.given).value);
  if (entry.result.kind() == ValueKind::none) return new OrtValue;
  const Session& session = binding.session.engine;
  return new OrtValue(entry.result, &session.outputs()[session.output_index(entry.name)].type);
}

}  // namespace

void run_on_values(const Session& session, const OrtRunOptions* options,
                   std::span<const char* const> input_names, std::span<const OrtValue* const> inputs,
                   std::span<const char* const> output_names, std::span<OrtValue*> outputs) {
  check_output_count(outputs.size());
  RunCall call(session, options);
  for (size_t i = 0; i < inputs.size(); ++i)
    call.inputs()[call.input_position(input_names[i], i)] = inputs[i]->borrowed();
  SmallVector<size_t, 16> positions(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    positions[i] = call.output_position(output_names[i], i);
    if (outputs[i]) call.outputs()[positions[i]] = buffer_in(*outputs[i]);
  }
  call.execute();

  SmallVector<OrtValue*, 16> made(outputs.size());
  try {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Value& result = call.outputs()[positions[i]];
      const ValueInfo& declared = session.outputs()[positions[i]];
      if (outputs[i]) {
        deliver(result, declared, *outputs[i]);
      } else {
        const bool borrowed = result.kind() == ValueKind::tensor && !result.tensor().owner();
        made[i] = borrowed ? new_copy(default_allocator(), result) : new OrtValue(result, &declared.type);
      }
    }
  } catch (...) {
    for (OrtValue* value : made) delete value;
    throw;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (made[i]) outputs[i] = made[i];
  }
}

void Run(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
         const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
         size_t output_count, OrtValue** outputs) {
  run_on_values(session->engine, options, pointers(input_names, input_count, "input_names"),
                pointers(inputs, input_count, "inputs"), pointers(output_names, output_count, "output_names"),
                array(outputs, output_count, "outputs"));
}

void RunAsync(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
              const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
              size_t output_count, OrtValue** outputs, RunAsyncCallbackFn callback, void* state) {
  auto call =
      std::make_unique<DeferredRun>(DeferredRun{session->engine, {}, std::vector<OrtValue>(input_count)});
  for (const char* name : pointers(input_names, input_count, "input_names")) call->names.emplace_back(name);
  pointers(inputs, input_count, "inputs");
  for (size_t i = 0; i < input_count; ++i) call->inputs[i] = *inputs[i];
  for (const char* name : pointers(output_names, output_count, "output_names"))
    call->names.emplace_back(name);
  const std::span<OrtValue*> results = array(outputs, output_count, "outputs");

  run_in_background([=, call = std::move(call)] {
    OrtStatus* status = nullptr;
    try {
      // Let go of the caller's values and model first: after the callback, their owners may be gone.
      const DeferredRun held = std::move(*call);
      held.run(options, results);
    } catch (...) {
      status = status_of_exception("RunAsync");
    }
    callback(state, results.data(), status ? 0 : results.size(), status);
  });
}

void CreateIoBinding(OrtSession* session, OrtIoBinding** out) { *out = new OrtIoBinding(*session); }
void ReleaseIoBinding(OrtIoBinding* binding) { delete binding; }
void ClearBoundInputs(OrtIoBinding* binding) { binding->clear_inputs(); }
void ClearBoundOutputs(OrtIoBinding* binding) { binding->clear_outputs(); }

void SynchronizeBoundInputs(OrtIoBinding* binding) { binding->session.synchronize(); }

// A run has ended when it returns, but the caller's own work may still read the buffers of the last one.
void SynchronizeBoundOutputs(OrtIoBinding* binding) { SynchronizeBoundInputs(binding); }

void BindInput(OrtIoBinding* binding, const char* name, const OrtValue* value) {
  binding->bind_input(binding->session.engine, name, std::make_unique<BoundOrtValue>(*value));
}

void BindOutput(OrtIoBinding* binding, const char* name, const OrtValue* value) {
  binding->bind_output(name, value ? std::make_unique<BoundOrtValue>(*value) : nullptr);
}

void BindOutputToDevice(OrtIoBinding* binding, const char* name, const OrtMemoryInfo* memory) {
  binding->bind_output(name, nullptr, memory->on_host() ? nullptr : device_with(*memory));
}

void RunWithBinding(OrtSession* session, const OrtRunOptions* options, const OrtIoBinding* binding) {
  binding->run(session->engine, options, [](RunCall& call) { call.execute(); });
}

void GetBoundOutputNames(const OrtIoBinding* binding, OrtAllocator* allocator, char** buffer,
                         size_t** lengths, size_t* count) {
  const auto& entries = binding->outputs();
  auto sizes = allocate_array<size_t>(allocator, entries.size());
  std::string joined;
  for (size_t i = 0; i < entries.size(); ++i) {
    sizes[i] = entries[i]->name.size();
    joined += entries[i]->name;
  }
  *buffer = entries.empty() ? nullptr : duplicate(allocator, joined);
  *lengths = sizes.release();
  *count = entries.size();
}

void GetBoundOutputValues(const OrtIoBinding* binding, OrtAllocator* allocator, OrtValue*** out,
                          size_t* count) {
  const auto& entries = binding->outputs();
  auto list = allocate_array<OrtValue*>(allocator, entries.size());
  std::vector<std::unique_ptr<OrtValue>> copies(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) copies[i].reset(new_bound_output(*binding, *entries[i]));
  for (size_t i = 0; i < entries.size(); ++i) list[i] = copies[i].release();
  *out = list.release();
  *count = entries.size();
}

}  // namespace lissom::ort
