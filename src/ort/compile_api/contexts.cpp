// The main table's functions for compiled models.
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/memory/mapped_file.h"
#include "ort/c_api/memory.h"
#include "ort/compile_api/external_range.h"
#include "ort/core/compiled/compatibility.h"
#include "ort/core/session_options.h"

namespace lissom::ort {

void CreateExternalInitializerInfo(const ORTCHAR_T* location, int64_t offset, size_t size,
                                   OrtExternalInitializerInfo** out) {
  *out = new OrtExternalInitializerInfo({utf8(location), static_cast<uint64_t>(offset), size});
}

void ReleaseExternalInitializerInfo(OrtExternalInitializerInfo* info) { delete info; }

const ORTCHAR_T* ExternalInitializerInfo_GetFilePath(const OrtExternalInitializerInfo* info) {
  return info->path.c_str();
}

int64_t ExternalInitializerInfo_GetFileOffset(const OrtExternalInitializerInfo* info) {
  return static_cast<int64_t>(info->range.offset);
}

size_t ExternalInitializerInfo_GetByteSize(const OrtExternalInitializerInfo* info) {
  return static_cast<size_t>(info->range.length);
}

void GetCompatibilityInfoFromModelBytes(const void* bytes, size_t size, const char* provider,
                                        OrtAllocator* allocator, char** out) {
  *out = nullptr;
  const std::optional<std::string> info =
      compatibility_info({static_cast<const std::byte*>(bytes), size}, provider);
  if (info) *out = duplicate(allocator, *info);
}

void GetCompatibilityInfoFromModel(const ORTCHAR_T* path, const char* provider, OrtAllocator* allocator,
                                   char** out) {
  *out = nullptr;
  const std::shared_ptr<const MappedFile> file = MappedFile::open(utf8(path));
  GetCompatibilityInfoFromModelBytes(file->bytes().data(), file->bytes().size(), provider, allocator, out);
}

void GetModelCompatibilityForEpDevices(const OrtEpDevice* const* devices, size_t count, const char* info,
                                       OrtCompiledModelCompatibility* out) {
  *out = compatibility_with(pointers(devices, count, "devices"), info);
}

void SessionOptionsSetWeightlessSourceModelBuffer(OrtSessionOptions* options, const void* bytes,
                                                  size_t size) {
  check(size > 0, "the source model has no bytes");
  options->context.source_model = {static_cast<const std::byte*>(bytes), size};
}

void SessionOptionsSetEpContextDataReadFunc(OrtSessionOptions* options, OrtReadNamedBufferFunc read,
                                            void* state) {
  options->context.functions.read = read;
  options->context.functions.read_state = {std::shared_ptr<void>(), read ? state : nullptr};
}

}  // namespace lissom::ort
