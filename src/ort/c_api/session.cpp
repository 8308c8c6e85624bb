// Creating sessions, and what they say about their models.
#include "ort/c_api/session.h"

#include "ort/c_api/environment.h"
#include "ort/c_api/memory.h"
#include "ort/c_api/types.h"

namespace lissom::ort {
namespace {

OrtSession* new_session(const char* path, std::span<const std::byte> bytes,
                        const OrtSessionOptions* options) {
  const OrtSessionOptions standard;
  return new OrtSession(create_session(path, bytes, options ? *options : standard));
}

const ValueInfo& at(std::span<const ValueInfo> list, size_t index) {
  if (index >= list.size())
    fail(ErrorCode::fail, "the index {} is out of range: there are {}", index, list.size());
  return list[index];
}

}  // namespace

void CreateSession(const OrtEnv*, const ORTCHAR_T* path, const OrtSessionOptions* options, OrtSession** out) {
  *out = nullptr;
  *out = new_session(utf8(path).c_str(), {}, options);
}

void CreateSessionFromArray(const OrtEnv*, const void* bytes, size_t size, const OrtSessionOptions* options,
                            OrtSession** out) {
  *out = nullptr;
  *out = new_session(nullptr, {static_cast<const std::byte*>(bytes), size}, options);
}

void CreateSessionWithPrepackedWeightsContainer(const OrtEnv* env, const ORTCHAR_T* path,
                                                const OrtSessionOptions* options,
                                                OrtPrepackedWeightsContainer*, OrtSession** out) {
  CreateSession(env, path, options, out);
}

void CreateSessionFromArrayWithPrepackedWeightsContainer(const OrtEnv* env, const void* bytes, size_t size,
                                                         const OrtSessionOptions* options,
                                                         OrtPrepackedWeightsContainer*, OrtSession** out) {
  CreateSessionFromArray(env, bytes, size, options, out);
}

void ReleaseSession(OrtSession* session) { delete session; }

void SessionEndProfiling(OrtSession* session, OrtAllocator* allocator, char** out) {
  *out = duplicate(allocator, session->engine.end_trace());
}

void SessionGetProfilingStartTimeNs(const OrtSession* session, uint64_t* out) {
  *out = session->engine.trace_start_time();
}

void CreateAllocator(const OrtSession* session, const OrtMemoryInfo* memory, OrtAllocator** out) {
  OrtAllocator* shared = session->shares_allocators ? registered_allocator(*memory) : nullptr;
  *out = shared ? shared : allocator_for(*memory);
}

void SessionGetInputCount(const OrtSession* session, size_t* out) { *out = session->engine.inputs().size(); }
void SessionGetOutputCount(const OrtSession* session, size_t* out) {
  *out = session->engine.outputs().size();
}

void SessionGetOverridableInitializerCount(const OrtSession* session, size_t* out) {
  *out = session->engine.overridable_inputs().size();
}

void SessionGetInputName(const OrtSession* session, size_t index, OrtAllocator* allocator, char** out) {
  *out = duplicate(allocator, at(session->engine.inputs(), index).name);
}

void SessionGetOutputName(const OrtSession* session, size_t index, OrtAllocator* allocator, char** out) {
  *out = duplicate(allocator, at(session->engine.outputs(), index).name);
}

void SessionGetOverridableInitializerName(const OrtSession* session, size_t index, OrtAllocator* allocator,
                                          char** out) {
  *out = duplicate(allocator, at(session->engine.overridable_inputs(), index).name);
}

void SessionGetInputTypeInfo(const OrtSession* session, size_t index, OrtTypeInfo** out) {
  *out = new_type_info(at(session->engine.inputs(), index).type);
}

void SessionGetOutputTypeInfo(const OrtSession* session, size_t index, OrtTypeInfo** out) {
  *out = new_type_info(at(session->engine.outputs(), index).type);
}

void SessionGetOverridableInitializerTypeInfo(const OrtSession* session, size_t index, OrtTypeInfo** out) {
  *out = new_type_info(at(session->engine.overridable_inputs(), index).type);
}

void SessionGetModelMetadata(const OrtSession* session, OrtModelMetadata** out) {
  *out = new OrtModelMetadata{session->engine.metadata()};
}

void ReleaseModelMetadata(OrtModelMetadata* metadata) { delete metadata; }
void ModelMetadataGetVersion(const OrtModelMetadata* metadata, int64_t* out) { *out = metadata->version; }

void ModelMetadataGetProducerName(const OrtModelMetadata* metadata, OrtAllocator* allocator, char** out) {
  *out = duplicate(allocator, metadata->producer_name);
}

void ModelMetadataGetGraphName(const OrtModelMetadata* metadata, OrtAllocator* allocator, char** out) {
  *out = duplicate(allocator, metadata->graph_name);
}

void ModelMetadataGetDomain(const OrtModelMetadata* metadata, OrtAllocator* allocator, char** out) {
  *out = duplicate(allocator, metadata->domain);
}

void ModelMetadataGetDescription(const OrtModelMetadata* metadata, OrtAllocator* allocator, char** out) {
  *out = duplicate(allocator, metadata->description);
}

void ModelMetadataGetGraphDescription(const OrtModelMetadata* metadata, OrtAllocator* allocator, char** out) {
  *out = duplicate(allocator, metadata->graph_description);
}

void ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata* metadata, OrtAllocator* allocator,
                                          const char* key, char** out) {
  const std::string* found = nullptr;
  for (const auto& [name, value] : metadata->custom) {
    if (name == key) found = &value;
  }
  *out = found ? duplicate(allocator, *found) : nullptr;
}

void ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata* metadata, OrtAllocator* allocator,
                                           char*** out, int64_t* count) {
  std::vector<std::string> keys;
  for (const auto& entry : metadata->custom) keys.push_back(entry.first);
  *out = duplicate(allocator, keys);
  *count = static_cast<int64_t>(keys.size());
}

}  // namespace lissom::ort
