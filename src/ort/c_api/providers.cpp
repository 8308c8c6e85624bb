// Asking for execution providers.
#include <vector>

#include "ort/c_api/hosting.h"
#include "ort/c_api/session.h"
#include "ort/core/session_options.h"

namespace lissom::ort {
namespace {

std::vector<Location> locations_of(const OrtSession& session, bool of_inputs, const void* out, size_t room) {
  const Session& engine = session.engine;
  std::vector<Location> locations((of_inputs ? engine.inputs() : engine.outputs()).size());
  check_room(out ? room : 0, locations.size(), "the array");
  for (size_t i = 0; i < locations.size(); ++i)
    locations[i] = of_inputs ? engine.input_location(i) : engine.output_location(i);
  return locations;
}

}  // namespace

void GetAvailableProviders(char*** out, int* count) {
  const std::vector<std::string> names = available_providers();
  *out = duplicate(default_allocator(), names);
  *count = static_cast<int>(names.size());
}

void ReleaseAvailableProviders(char** names, int count) {
  for (int i = 0; names && i < count; ++i) AllocatorFree(default_allocator(), names[i]);
  AllocatorFree(default_allocator(), names);
}

void SessionOptionsAppendExecutionProvider(OrtSessionOptions* options, const char* name,
                                           const char* const* keys, const char* const* values, size_t count) {
  try {
    request_provider(*options, {name, named_texts(keys, values, count)});
  } catch (const Error& error) {
    if (error.code() != static_cast<ErrorCode>(ORT_EP_FAIL)) throw;
    throw Error(ErrorCode::invalid_argument, error.what());  // ONNX Runtime's code for a name that it lacks
  }
}

void SessionOptionsAppendExecutionProvider_V2(OrtSessionOptions* options, OrtEnv*,
                                              const OrtEpDevice* const* devices, size_t device_count,
                                              const char* const* keys, const char* const* values,
                                              size_t count) {
  check(!pointers(devices, device_count, "devices").empty(), "no device is given");
  const std::string& name = devices[0]->name;
  for (size_t i = 1; i < device_count; ++i)
    check(devices[i]->name == name, "the devices belong to both {} and {}", name, devices[i]->name);
  request_provider(*options, {name, named_texts(keys, values, count), {devices, devices + device_count}});
}

void SessionOptionsSetEpSelectionPolicy(OrtSessionOptions* options, OrtExecutionProviderDevicePolicy policy) {
  options->policy = policy;
  options->selector = nullptr;
}

void SessionOptionsSetEpSelectionPolicyDelegate(OrtSessionOptions* options, EpSelectionDelegate selector,
                                                void* state) {
  options->selector = selector;
  options->selector_state = state;
}

void SetEpDynamicOptions(OrtSession* session, const char* const* keys, const char* const* values,
                         size_t count) {
  session->set_dynamic_options(named_texts(keys, values, count));
}

void SessionReleaseCapturedGraph(OrtSession* session, int graph_id) {
  session->engine.release_captured_graph(graph_id);
}

void SessionGetMemoryInfoForInputs(const OrtSession* session, const OrtMemoryInfo** out, size_t room) {
  for (const Location& location : locations_of(*session, true, out, room)) *out++ = memory_at(location);
}

void SessionGetMemoryInfoForOutputs(const OrtSession* session, const OrtMemoryInfo** out, size_t room) {
  for (const Location& location : locations_of(*session, false, out, room)) *out++ = memory_at(location);
}

void SessionGetEpDeviceForInputs(const OrtSession* session, const OrtEpDevice** out, size_t room) {
  for (const Location& location : locations_of(*session, true, out, room))
    *out++ = device_at(*session, location);
}

void SessionGetEpDeviceForOutputs(const OrtSession* session, const OrtEpDevice** out, size_t room) {
  for (const Location& location : locations_of(*session, false, out, room))
    *out++ = device_at(*session, location);
}

}  // namespace lissom::ort
