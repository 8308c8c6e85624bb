#include "ort/c_api/environment.h"

#include <algorithm>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "lissom/system.h"
#include "ort/c_api/hosting.h"
#include "ort/c_api/memory.h"
#include "ort/c_api/optional_slots.h"
#include "ort/core/shared_arena.h"

struct OrtThreadingOptions {
  int threads = 0;
};

/// Shared by all who create one. The first of them sets it up, and the last to release it resets it.
struct OrtEnv {
  std::mutex mutex;
  int users = 0;
  std::optional<OrtKeyValuePairs> config;
  std::vector<OrtAllocator*> allocators;
};

namespace lissom::ort {

OrtEnv& environment() {
  static OrtEnv& env = *new OrtEnv;  // never destroyed: clients release it from exit handlers
  return env;
}

namespace {

OrtEnv* acquire(int level, const char* id, OrtLoggingFunction function, void* state,
                const OrtThreadingOptions* threading, const OrtKeyValuePairs* config = nullptr) {
  OrtEnv& env = environment();
  const std::lock_guard lock(env.mutex);
  if (env.users == 0) {
    set_environment_defaults(
        {{logging_level(level), id ? id : "", function, state}, threading ? threading->threads : 0});
    if (config) env.config.emplace(*config);
  }
  ++env.users;
  return &env;
}

auto find_allocator(OrtEnv& env, const OrtMemoryInfo& memory) {
  return std::ranges::find_if(env.allocators, [&](const OrtAllocator* allocator) {
    const OrtMemoryInfo& other = *allocator->Info(allocator);
    return other.device == memory.device && other.id == memory.id && other.access == memory.access;
  });
}

/// Replaces the allocator of the same memory. `for_sessions` serves the engine if that is the CPU's.
void share(OrtEnv& env, OrtAllocator* allocator, std::shared_ptr<Allocator> for_sessions) {
  const OrtMemoryInfo* memory = allocator->Info(allocator);
  check(memory, "the allocator describes no memory");
  const std::lock_guard lock(env.mutex);
  if (memory->is_plain()) set_shared_allocator(std::move(for_sessions));
  const auto found = find_allocator(env, *memory);
  if (found == env.allocators.end()) return env.allocators.push_back(allocator);
  *found = allocator;
}

}  // namespace

void share_own_allocator(std::string_view provider, const OrtMemoryInfo& memory,
                         const OrtArenaCfg* settings) {
  check((provider == cpu_provider) == memory.is_plain(), "the provider '{}' has no allocator for '{}' memory",
        provider, memory.name);
  const bool is_arena = is_built("shared-arena") && memory.allocator_type == OrtArenaAllocator;
  share(environment(), allocator_for(memory),
        is_arena ? make_shared_arena(settings ? *settings : OrtArenaCfg()) : nullptr);
}

OrtKeyValuePairs environment_config() {
  const std::lock_guard lock(environment().mutex);
  return environment().config.value_or(OrtKeyValuePairs());
}

OrtAllocator* registered_allocator(const OrtMemoryInfo& memory) {
  OrtEnv& env = environment();
  const std::lock_guard lock(env.mutex);
  const auto found = find_allocator(env, memory);
  return found == env.allocators.end() ? nullptr : *found;
}

void CreateEnv(OrtLoggingLevel level, const char* id, OrtEnv** out) {
  *out = acquire(level, id, nullptr, nullptr, nullptr);
}

void CreateEnvWithCustomLogger(OrtLoggingFunction function, void* state, OrtLoggingLevel level,
                               const char* id, OrtEnv** out) {
  *out = acquire(level, id, function, state, nullptr);
}

void CreateEnvWithGlobalThreadPools(OrtLoggingLevel level, const char* id,
                                    const OrtThreadingOptions* threading, OrtEnv** out) {
  *out = acquire(level, id, nullptr, nullptr, threading);
}

void CreateEnvWithCustomLoggerAndGlobalThreadPools(OrtLoggingFunction function, void* state,
                                                   OrtLoggingLevel level, const char* id,
                                                   const OrtThreadingOptions* threading, OrtEnv** out) {
  *out = acquire(level, id, function, state, threading);
}

void CreateEnvWithOptions(const OrtEnvCreationOptions* options, OrtEnv** out) {
  *out = acquire(options->logging_severity_level, options->log_id, options->custom_logging_function,
                 options->custom_logging_param, options->threading_options, options->config_entries);
}

void ReleaseEnv(OrtEnv* env) {
  {
    const std::lock_guard lock(env->mutex);
    if (env->users == 0 || --env->users > 0) return;
    set_environment_defaults({});
    env->config.reset();
    env->allocators.clear();
  }
  retire_registered_plugins();  // outside the lock, which a plug-in that is being loaded may ask for
}

void UpdateEnvWithCustomLogLevel(OrtEnv*, OrtLoggingLevel level) { set_default_log_level(level); }

const char* GetBuildInfoString() {
  static const auto& text = *new std::string(format_text("Lissom {}", version()));
  return text.c_str();
}

// Lissom has no telemetry.
void EnableTelemetryEvents(const OrtEnv*) {}
void DisableTelemetryEvents(const OrtEnv*) {}
void SetLanguageProjection(const OrtEnv*, OrtLanguageProjection) {}

void Logger_LogMessage(const OrtLogger* logger, OrtLoggingLevel level, const char* message,
                       const ORTCHAR_T* file, int line, const char* function) {
  logger->log(logging_level(level), message, format_text("{}:{} {}", utf8(file), line, function).c_str());
}

void Logger_GetLoggingSeverityLevel(const OrtLogger* logger, OrtLoggingLevel* out) { *out = logger->level; }

void CreateThreadingOptions(OrtThreadingOptions** out) { *out = new OrtThreadingOptions; }
void ReleaseThreadingOptions(OrtThreadingOptions* options) { delete options; }
void SetGlobalIntraOpNumThreads(OrtThreadingOptions* options, int threads) { options->threads = threads; }

// The one pool makes, places and parks its own threads.
void SetGlobalInterOpNumThreads(OrtThreadingOptions*, int) {}
void SetGlobalSpinControl(OrtThreadingOptions*, int) {}
void SetGlobalDenormalAsZero(OrtThreadingOptions*) {}
void SetGlobalIntraOpThreadAffinity(OrtThreadingOptions*, const char*) {}
void SetGlobalCustomCreateThreadFn(OrtThreadingOptions*, OrtCustomCreateThreadFn) {}
void SetGlobalCustomThreadCreationOptions(OrtThreadingOptions*, void*) {}
void SetGlobalCustomJoinThreadFn(OrtThreadingOptions*, OrtCustomJoinThreadFn) {}

void SetPerSessionThreadPoolCallbacks(OrtEnv*, const OrtThreadPoolCallbacksConfig*) {
  fail(ErrorCode::not_implemented, "as in ONNX Runtime's packages, the thread pool has no callbacks");
}

void RegisterAllocator(OrtEnv* env, OrtAllocator* allocator) {
  share(*env, allocator, engine_allocator(allocator));
}

void UnregisterAllocator(OrtEnv* env, const OrtMemoryInfo* memory) {
  const std::lock_guard lock(env->mutex);
  const auto found = find_allocator(*env, *memory);
  check(found != env->allocators.end(), "no allocator is registered for '{}' memory", memory->name);
  env->allocators.erase(found);
  if (memory->is_plain()) set_shared_allocator(nullptr);
}

void CreateAndRegisterAllocator(OrtEnv*, const OrtMemoryInfo* memory, const OrtArenaCfg* settings) {
  share_own_allocator(cpu_provider, *memory, settings);
}

void CreateAndRegisterAllocatorV2(OrtEnv*, const char* provider, const OrtMemoryInfo* memory,
                                  const OrtArenaCfg* settings, const char* const*, const char* const*,
                                  size_t) {
  share_own_allocator(provider, *memory, settings);
}

void GetSharedAllocator(OrtEnv*, const OrtMemoryInfo* memory, OrtAllocator** out) {
  *out = registered_allocator(*memory);
  if (!*out && !memory->is_plain()) *out = provider_allocator(*memory);
  if (!*out && memory->device == OrtMemoryInfoDeviceType_CPU) *out = default_allocator();
}

}  // namespace lissom::ort
