// The slots for the options of sessions and of runs.
#include <span>

#include "lissom/extensions.h"
#include "ort/c_api/values.h"
#include "ort/core/config.h"
#include "ort/core/run_options.h"
#include "ort/core/session_options.h"

// Packed weights are shared between sessions without one.
struct OrtPrepackedWeightsContainer {};

namespace lissom::ort {

void CreateSessionOptions(OrtSessionOptions** out) { *out = new OrtSessionOptions; }
void ReleaseSessionOptions(OrtSessionOptions* options) { delete options; }

void CloneSessionOptions(const OrtSessionOptions* options, OrtSessionOptions** out) {
  *out = new OrtSessionOptions(*options);
}

void SetSessionGraphOptimizationLevel(OrtSessionOptions* options, GraphOptimizationLevel level) {
  options->set_optimization_level(level);
}

void SetIntraOpNumThreads(OrtSessionOptions* options, int threads) { options->engine.threads = threads; }

void DisablePerSessionThreads(OrtSessionOptions* options) { options->own_threads = false; }

void AddFreeDimensionOverrideByName(OrtSessionOptions* options, const char* name, int64_t size) {
  options->engine.dimensions.emplace_back(name, size);
}

void AddFreeDimensionOverride(OrtSessionOptions* options, const char* denotation, int64_t size) {
  options->engine.denoted_dimensions.emplace_back(denotation, size);
}

void AddInitializer(OrtSessionOptions* options, const char* name, const OrtValue* value) {
  options->add_initializer(name, value->shared().tensor());
}

void AddExternalInitializers(OrtSessionOptions* options, const char* const* names,
                             const OrtValue* const* values, size_t count) {
  pointers(names, count, "names");
  pointers(values, count, "values");
  for (size_t i = 0; i < count; ++i)
    options->add_external_initializer(names[i], values[i]->borrowed().tensor());
}

void AddExternalInitializersFromFilesInMemory(OrtSessionOptions* options, const ORTCHAR_T* const* names,
                                              char* const* contents, const size_t* sizes, size_t count) {
  pointers(names, count, "names");
  pointers(contents, count, "contents");
  array(sizes, count, "sizes");
  for (size_t i = 0; i < count; ++i) {
    options->add_external_file(utf8(names[i]), std::as_bytes(std::span(contents[i], sizes[i])));
  }
}

void SetOptimizedModelFilePath(OrtSessionOptions* options, const ORTCHAR_T* path) {
  options->engine.optimized_model_path = utf8(path);
}

void EnableProfiling(OrtSessionOptions* options, const ORTCHAR_T* prefix) {
  options->engine.trace_prefix = trace_prefix(utf8(prefix));
}

void DisableProfiling(OrtSessionOptions* options) { options->engine.trace_prefix.clear(); }

void SessionOptionsSetLoadCancellationFlag(OrtSessionOptions* options, bool cancel) {
  __atomic_store_n(&options->load_cancelled, cancel, __ATOMIC_RELAXED);
}

void SetSessionLogId(OrtSessionOptions* options, const char* id) { options->log_id = id; }

void SetSessionLogSeverityLevel(OrtSessionOptions* options, int level) { options->log_level = level; }

void SetUserLoggingFunction(OrtSessionOptions* options, OrtLoggingFunction function, void* state) {
  options->log_function = function;
  options->log_state = state;
}

void AddSessionConfigEntry(OrtSessionOptions* options, const char* key, const char* value) {
  if (!set_option_by_key(*options, key, value)) add_entry(options->config, key, value);
}

void HasSessionConfigEntry(const OrtSessionOptions* options, const char* key, int* out) {
  *out = options->config.find(key) != nullptr;
}

void GetSessionConfigEntry(const OrtSessionOptions* options, const char* key, char* out, size_t* size) {
  const char* value = options->config.find(key);
  check(value, "the options have no entry '{}'", key);
  copy_out(value, out, size);
}

void GetSessionOptionsConfigEntries(const OrtSessionOptions* options, OrtKeyValuePairs** out) {
  *out = new OrtKeyValuePairs(options->config);
}

void SetSessionExecutionMode(OrtSessionOptions* options, ExecutionMode mode) {
  check(mode == ORT_SEQUENTIAL || mode == ORT_PARALLEL, "an execution mode is 0 or 1, not {}", +mode);
  options->mode = mode;
}

void GetSessionExecutionMode(const OrtSessionOptions* options, ExecutionMode* out) { *out = options->mode; }
void EnableMemPattern(OrtSessionOptions* options) { options->memory_pattern = true; }
void DisableMemPattern(OrtSessionOptions* options) { options->memory_pattern = false; }
void GetMemPatternEnabled(const OrtSessionOptions* options, int* out) { *out = options->memory_pattern; }

// Memory is always planned, results are always deterministic, and the one pool makes its own threads.
void EnableCpuMemArena(OrtSessionOptions*) {}
void DisableCpuMemArena(OrtSessionOptions*) {}
void SetDeterministicCompute(OrtSessionOptions*, bool) {}
void SetInterOpNumThreads(OrtSessionOptions*, int) {}
void SetSessionLogVerbosityLevel(OrtSessionOptions*, int) {}
void SessionOptionsSetCustomCreateThreadFn(OrtSessionOptions*, OrtCustomCreateThreadFn) {}
void SessionOptionsSetCustomThreadCreationOptions(OrtSessionOptions*, void*) {}
void SessionOptionsSetCustomJoinThreadFn(OrtSessionOptions*, OrtCustomJoinThreadFn) {}

void CreatePrepackedWeightsContainer(OrtPrepackedWeightsContainer** out) {
  *out = new OrtPrepackedWeightsContainer;
}

void ReleasePrepackedWeightsContainer(OrtPrepackedWeightsContainer* container) { delete container; }

void CreateRunOptions(OrtRunOptions** out) { *out = new OrtRunOptions; }
void ReleaseRunOptions(OrtRunOptions* options) { delete options; }
void RunOptionsSetTerminate(OrtRunOptions* options) { options->terminate = true; }
void RunOptionsUnsetTerminate(OrtRunOptions* options) { options->terminate = false; }
void RunOptionsSetRunTag(OrtRunOptions* options, const char* tag) { options->tag = tag; }
void RunOptionsGetRunTag(const OrtRunOptions* options, const char** out) { *out = options->tag.c_str(); }
void RunOptionsSetRunLogSeverityLevel(OrtRunOptions* options, int level) { options->log_level = level; }
void RunOptionsGetRunLogSeverityLevel(const OrtRunOptions* options, int* out) { *out = options->log_level; }
void RunOptionsSetRunLogVerbosityLevel(OrtRunOptions* options, int level) { options->verbosity = level; }
void RunOptionsGetRunLogVerbosityLevel(const OrtRunOptions* options, int* out) { *out = options->verbosity; }

void RunOptionsEnableProfiling(OrtRunOptions* options, const ORTCHAR_T* prefix) {
  options->trace_prefix = trace_prefix(utf8(prefix));
}

void RunOptionsDisableProfiling(OrtRunOptions* options) { options->trace_prefix.clear(); }

void CreateLoraAdapter(const ORTCHAR_T* path, OrtAllocator*, OrtLoraAdapter** out) {
  *out = new OrtLoraAdapter{read_adapter(utf8(path))};
}

void CreateLoraAdapterFromArray(const void* bytes, size_t size, OrtAllocator*, OrtLoraAdapter** out) {
  *out = new OrtLoraAdapter{read_adapter({static_cast<const std::byte*>(bytes), size})};
}

void ReleaseLoraAdapter(OrtLoraAdapter* adapter) { delete adapter; }

void RunOptionsAddActiveLoraAdapter(OrtRunOptions* options, const OrtLoraAdapter* adapter) {
  options->add_adapter(*adapter);
}

void AddRunConfigEntry(OrtRunOptions* options, const char* key, const char* value) {
  add_entry(options->config, key, value);
}

const char* GetRunConfigEntry(const OrtRunOptions* options, const char* key) {
  return options->config.find(key);
}

}  // namespace lissom::ort
