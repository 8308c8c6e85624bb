// Running a session: directly, on another thread, or through an I/O binding.
#include <algorithm>

#include "ort/c_api/hosting.h"
#include "ort/c_api/options.h"
#include "ort/c_api/session.h"
#include "ort/c_api/values.h"
#include "ort/core/background.h"
#include "ort/core/config.h"
#include "runtime/profile/trace.h"

using namespace lissom;
using namespace lissom::ort;

namespace {

/// Named values that are kept beyond the call that gave them.
struct NamedValues {
  /// Adds or replaces one. Without a value, the entry is one that a run allocates, on `device` if given.
  void set(const char* name, const OrtValue* value, std::shared_ptr<const Device> device = {}) {
    auto found = std::ranges::find(entries, name, &Entry::name);
    if (found == entries.end()) found = entries.insert(found, {name});
    found->value.reset(value ? new OrtValue(*value) : nullptr);
    found->given = value != nullptr;
    found->device = std::move(device);
  }

  SmallVector<const char*, 16> names() const {
    SmallVector<const char*, 16> list;
    for (const Entry& entry : entries) list.push_back(entry.name.c_str());
    return list;
  }

  SmallVector<OrtValue*, 16> given_values() const {
    SmallVector<OrtValue*, 16> list;
    for (const Entry& entry : entries) list.push_back(entry.given ? entry.value.get() : nullptr);
    return list;
  }

  struct Entry {
    std::string name;
    std::unique_ptr<OrtValue> value;
    bool given = false;
    std::shared_ptr<const Device> device;
  };
  std::vector<Entry> entries;
};

bool is_at(std::span<const ValueInfo> declared, size_t position, const char* name) {
  return position < declared.size() && declared[position].name == name;
}

void run_with(const OrtRunOptions& options, const Session& session, std::span<Value> inputs,
              std::span<Value> outputs, RunOptions engine) {
  const NamedTexts settings =
      named_texts(options.config.keys.data(), options.config.values.data(), options.config.keys.size());
  const bool shrinks = asks_for_shrinkage(settings);
  engine.cancel = &options.terminate;
  engine.provider_settings = &settings;
  engine.stream = options.stream;
  for (const auto& [name, tensor] : options.adapters) inputs[session.input_index(name)] = tensor;
  if (options.trace_prefix.empty()) {
    session.run_into(inputs, outputs, engine);
  } else {
    Trace trace(options.trace_prefix);
    std::vector<StepProfile> steps;
    const Trace::Time start = Trace::now();
    engine.profile = &steps;
    session.run_into(inputs, outputs, engine);
    trace.add_run(start, steps);
    trace.finish();
  }
  if (shrinks) session.trim();
}

}  // namespace

struct OrtIoBinding {
  OrtSession session;
  NamedValues inputs;
  mutable NamedValues outputs;  // a run, which takes the binding as constant, leaves its results here
};

void OrtSession::run(const OrtRunOptions* options, std::span<const char* const> input_names,
                     std::span<const OrtValue* const> inputs, std::span<const char* const> output_names,
                     std::span<OrtValue*> outputs, std::span<const Device* const> devices) const {
  check(!outputs.empty(), "no output is asked for");
  const std::span<const ValueInfo> declared_inputs = engine.inputs();
  const std::span<const ValueInfo> declared_outputs = engine.outputs();
  const size_t input_count = declared_inputs.size() + engine.overridable_inputs().size();
  std::vector<Value> values(input_count + declared_outputs.size());
  const std::span<Value> feeds = std::span(values).first(input_count);
  const std::span<Value> results = std::span(values).subspan(input_count);

  // Callers nearly always follow the model's order, which spares the search.
  for (size_t i = 0; i < inputs.size(); ++i) {
    const char* name = input_names[i];
    feeds[is_at(declared_inputs, i, name) ? i : engine.input_index(name)] = inputs[i]->borrowed();
  }
  SmallVector<size_t, 16> positions(outputs.size());
  SmallVector<const Device*, 16> output_devices(devices.empty() ? 0 : results.size(), nullptr);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const char* name = output_names[i];
    positions[i] = is_at(declared_outputs, i, name) ? i : engine.output_index(name);
    if (outputs[i] && outputs[i]->is_plain_tensor()) results[positions[i]] = outputs[i]->borrowed();
    if (!devices.empty()) output_devices[positions[i]] = devices[i];
  }

  const RunOptions placing = {.output_devices = output_devices};
  options ? run_with(*options, engine, feeds, results, placing) : engine.run_into(feeds, results, placing);

  SmallVector<OrtValue*, 16> made(outputs.size());
  try {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Value& result = results[positions[i]];
      const ValueType* type = &declared_outputs[positions[i]].type;
      if (!outputs[i]) {
        const bool borrowed = result.kind() == ValueKind::tensor && !result.tensor().owner();
        made[i] = borrowed ? new_copy(default_allocator(), result) : new OrtValue(result, type);
      } else if (outputs[i]->kind != ValueKind::tensor) {
        *outputs[i] = OrtValue(result, type);
      } else if (outputs[i]->data != result.any_tensor().data()) {
        outputs[i]->assign(result);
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

namespace lissom::ort {

void Run(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
         const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
         size_t output_count, OrtValue** outputs) {
  session->run(options, pointers(input_names, input_count, "input_names"),
               pointers(inputs, input_count, "inputs"), pointers(output_names, output_count, "output_names"),
               array(outputs, output_count, "outputs"));
}

void RunAsync(OrtSession* session, const OrtRunOptions* options, const char* const* input_names,
              const OrtValue* const* inputs, size_t input_count, const char* const* output_names,
              size_t output_count, OrtValue** outputs, RunAsyncCallbackFn callback, void* state) {
  NamedValues feeds;
  pointers(input_names, input_count, "input_names");
  pointers(inputs, input_count, "inputs");
  for (size_t i = 0; i < input_count; ++i) feeds.set(input_names[i], inputs[i]);
  NamedValues wanted;
  for (const char* name : pointers(output_names, output_count, "output_names"))
    wanted.entries.push_back({name});
  const std::span<OrtValue*> results = array(outputs, output_count, "outputs");

  struct Call {
    OrtSession session;
    NamedValues feeds;
  };
  auto call = std::make_unique<Call>(Call{*session, std::move(feeds)});
  run_in_background([=, call = std::move(call), wanted = std::move(wanted)] {
    OrtStatus* status = nullptr;
    try {
      // Let go of the caller's values and model first: after the callback, their owners may be gone.
      const Call held = std::move(*call);
      held.session.run(options, held.feeds.names(), held.feeds.given_values(), wanted.names(), results);
    } catch (...) {
      status = status_of_exception("RunAsync");
    }
    callback(state, results.data(), status ? 0 : results.size(), status);
  });
}

void CreateIoBinding(OrtSession* session, OrtIoBinding** out) { *out = new OrtIoBinding{*session}; }
void ReleaseIoBinding(OrtIoBinding* binding) { delete binding; }
void ClearBoundInputs(OrtIoBinding* binding) { binding->inputs.entries.clear(); }
void ClearBoundOutputs(OrtIoBinding* binding) { binding->outputs.entries.clear(); }

void SynchronizeBoundInputs(OrtIoBinding* binding) {
  if (binding->session.providers) synchronize(*binding->session.providers);
}

// A run has ended when it returns, but the caller's own work may still read the buffers of the last one.
void SynchronizeBoundOutputs(OrtIoBinding* binding) { SynchronizeBoundInputs(binding); }

void BindInput(OrtIoBinding* binding, const char* name, const OrtValue* value) {
  binding->session.engine.input_index(name);
  binding->inputs.set(name, value);
}

void BindOutput(OrtIoBinding* binding, const char* name, const OrtValue* value) {
  binding->outputs.set(name, value);
}

void BindOutputToDevice(OrtIoBinding* binding, const char* name, const OrtMemoryInfo* memory) {
  binding->outputs.set(name, nullptr, memory->on_host() ? nullptr : device_with(*memory));
}

void RunWithBinding(OrtSession* session, const OrtRunOptions* options, const OrtIoBinding* binding) {
  SmallVector<OrtValue*, 16> results = binding->outputs.given_values();
  SmallVector<const Device*, 16> devices;
  for (const NamedValues::Entry& entry : binding->outputs.entries) devices.push_back(entry.device.get());
  if (std::ranges::count(devices, nullptr) == std::ssize(devices)) devices.clear();
  session->run(options, binding->inputs.names(), binding->inputs.given_values(), binding->outputs.names(),
               results, devices);
  for (size_t i = 0; i < results.size(); ++i) {
    NamedValues::Entry& entry = binding->outputs.entries[i];
    if (!entry.given) entry.value.reset(results[i]);
  }
}

void GetBoundOutputNames(const OrtIoBinding* binding, OrtAllocator* allocator, char** buffer,
                         size_t** lengths, size_t* count) {
  const auto& entries = binding->outputs.entries;
  auto sizes = allocate_array<size_t>(allocator, entries.size());
  std::string joined;
  for (size_t i = 0; i < entries.size(); ++i) {
    sizes[i] = entries[i].name.size();
    joined += entries[i].name;
  }
  *buffer = entries.empty() ? nullptr : duplicate(allocator, joined);
  *lengths = sizes.release();
  *count = entries.size();
}

void GetBoundOutputValues(const OrtIoBinding* binding, OrtAllocator* allocator, OrtValue*** out,
                          size_t* count) {
  const auto& entries = binding->outputs.entries;
  auto list = allocate_array<OrtValue*>(allocator, entries.size());
  std::vector<std::unique_ptr<OrtValue>> copies(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    copies[i].reset(entries[i].value ? new OrtValue(*entries[i].value) : new OrtValue);
  }
  for (size_t i = 0; i < entries.size(); ++i) list[i] = copies[i].release();
  *out = list.release();
  *count = entries.size();
}

}  // namespace lissom::ort
