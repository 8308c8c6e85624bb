// The table OrtCompileApi.
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "ort/c_api/guard.h"
#include "ort/c_api/memory.h"
#include "ort/c_api/values.h"
#include "ort/compile_api/external_range.h"
#include "ort/core/compiled/compilation.h"
#include "ort/editor/merge.h"

struct OrtModelCompilationOptions : lissom::ort::Compilation {
  /// Where the caller wants to find bytes that were written to memory.
  struct Buffer {
    OrtAllocator* allocator = nullptr;  // null if none is wanted
    void** bytes = nullptr;
    size_t* size = nullptr;
  };

  using Compilation::Compilation;

  Buffer model_buffer;
  Buffer data_buffer;
  std::string data_location;
  size_t min_data_bytes = 0;
};

namespace lissom::ort {
namespace {

using CompileOptions = OrtModelCompilationOptions;

/// Fills memory from the caller's allocator, which the caller gets only if all goes well.
class BufferWriter {
 public:
  explicit BufferWriter(const CompileOptions::Buffer& buffer)
      : buffer_(buffer), memory_(nullptr, {buffer.allocator}) {}

  void append(std::string_view piece, uint64_t total_size) {
    check(total_size <= SIZE_MAX, "{} bytes do not fit in a buffer", total_size);
    if (!memory_) memory_ = allocate_array<char>(buffer_.allocator, static_cast<size_t>(total_size));
    if (!piece.empty()) std::memcpy(memory_.get() + size_, piece.data(), piece.size());
    size_ += piece.size();
  }

  void hand_over() {
    if (!buffer_.allocator) return;
    *buffer_.bytes = memory_.release();
    *buffer_.size = size_;
  }

 private:
  const CompileOptions::Buffer& buffer_;
  Allocated<char[]> memory_;
  size_t size_ = 0;
};

CompileOptions::Buffer host_buffer(OrtAllocator* allocator, void** bytes, size_t* size) {
  check(allocator->Info(allocator)->on_host(), "the allocator's memory is not one that the CPU can write");
  return {allocator, bytes, size};
}

void ReleaseModelCompilationOptions(CompileOptions* options) { delete options; }

void CreateModelCompilationOptionsFromSessionOptions(const OrtEnv*, const OrtSessionOptions* session,
                                                     CompileOptions** out) {
  *out = new CompileOptions(*session);
}

void ModelCompilationOptions_SetInputModelPath(CompileOptions* options, const ORTCHAR_T* path) {
  options->read_file(utf8(path));
}

void ModelCompilationOptions_SetInputModelFromBuffer(CompileOptions* options, const void* bytes,
                                                     size_t size) {
  options->read_bytes({static_cast<const std::byte*>(bytes), size});
}

void ModelCompilationOptions_SetInputModel(CompileOptions* options, const OrtModel* model) {
  options->read_with([model](const Options&) { return model_of(*model); });
}

void ModelCompilationOptions_SetOutputModelPath(CompileOptions* options, const ORTCHAR_T* path) {
  options->write_file(utf8(path));
  options->model_buffer = {};
}

void ModelCompilationOptions_SetOutputModelBuffer(CompileOptions* options, OrtAllocator* allocator,
                                                  void** bytes, size_t* size) {
  options->model_buffer = host_buffer(allocator, bytes, size);
}

void ModelCompilationOptions_SetOutputModelWriteFunc(CompileOptions* options, OrtWriteBufferFunc write,
                                                     void* state) {
  options->write_to([write, state](std::string_view piece, uint64_t /*total_size*/) {
    if (!piece.empty()) throw_status(write(state, piece.data(), piece.size()));
  });
  options->model_buffer = {};
}

void ModelCompilationOptions_SetOutputModelExternalInitializersFile(CompileOptions* options,
                                                                    const ORTCHAR_T* location,
                                                                    size_t min_bytes) {
  check(*location, "the initializers' file has no name");
  options->store_initializers(utf8(location), min_bytes);
  options->data_buffer = {};
}

void ModelCompilationOptions_SetOutputModelExternalInitializersBuffer(CompileOptions* options,
                                                                      const ORTCHAR_T* location,
                                                                      size_t min_bytes,
                                                                      OrtAllocator* allocator, void** bytes,
                                                                      size_t* size) {
  const CompileOptions::Buffer buffer = host_buffer(allocator, bytes, size);
  while (location[0] == '.' && (location[1] == '/' || location[1] == '\\')) location += 2;
  ModelCompilationOptions_SetOutputModelExternalInitializersFile(options, location, min_bytes);
  options->data_buffer = buffer;
  options->data_location = utf8(location);
  options->min_data_bytes = min_bytes;
}

void ModelCompilationOptions_SetOutputModelGetInitializerLocationFunc(CompileOptions* options,
                                                                      OrtGetInitializerLocationFunc place,
                                                                      void* state) {
  options->place_initializers([place, state](std::string_view name, const Constant& initializer) {
    const OrtValue value(initializer.tensor.clone());  // where it lies, it may be unaligned
    std::optional<OrtExternalInitializerInfo> source;
    if (initializer.external) source.emplace(*initializer.external);
    OrtExternalInitializerInfo* chosen = nullptr;
    OrtStatus* status = place(state, std::string(name).c_str(), &value, source ? &*source : nullptr, &chosen);
    const std::unique_ptr<OrtExternalInitializerInfo> owner(source && chosen == &*source ? nullptr : chosen);
    throw_status(status);
    return chosen ? std::optional(chosen->range) : std::nullopt;
  });
  options->data_buffer = {};
}

void ModelCompilationOptions_SetOutputModelExternalInitializersAlignment(CompileOptions* options,
                                                                         size_t alignment, size_t min_bytes) {
  options->align_initializers(alignment, min_bytes);
}

void ModelCompilationOptions_SetEpContextEmbedMode(CompileOptions* options, bool embeds) {
  options->embed_contexts(embeds);
}

void ModelCompilationOptions_SetEpContextBinaryInformation(CompileOptions* options, const ORTCHAR_T* folder,
                                                           const ORTCHAR_T* model_name) {
  options->name_context_files(utf8(folder), utf8(model_name));
}

void ModelCompilationOptions_SetEpContextDataWriteFunc(CompileOptions* options, OrtWriteNamedBufferFunc write,
                                                       void* state) {
  options->session.context.functions.write = write;
  options->session.context.functions.write_state = {std::shared_ptr<void>(), write ? state : nullptr};
}

void ModelCompilationOptions_SetFlags(CompileOptions* options, uint32_t flags) { options->flags = flags; }

void ModelCompilationOptions_SetGraphOptimizationLevel(CompileOptions* options,
                                                       GraphOptimizationLevel level) {
  options->session.set_optimization_level(level);
}

void ModelCompilationOptions_SetWeightlessEnabled(CompileOptions* options, bool is_weightless) {
  options->set_weightless(is_weightless);
}

void ModelCompilationOptions_SetWeightlessMode(CompileOptions* options, OrtWeightlessSupport mode) {
  options->set_weightless_mode(mode);
}

void CompileModel(const OrtEnv*, const CompileOptions* options) {
  const CompileOptions::Buffer &for_model = options->model_buffer, &for_data = options->data_buffer;
  check(!for_model.allocator || (for_model.bytes != for_data.bytes && for_model.size != for_data.size),
        "the model's buffer and the initializers' are to be returned in the same variable");
  Compilation compilation = *options;
  BufferWriter model(for_model), data(for_data);
  if (for_model.allocator)
    compilation.write_to([&](std::string_view piece, uint64_t size) { model.append(piece, size); });
  if (for_data.allocator) {
    compilation.store_initializers(options->data_location, options->min_data_bytes,
                                   [&](std::string_view piece, uint64_t size) { data.append(piece, size); });
  }
  compilation.compile();
  model.hand_over();
  data.hand_over();
}

constinit PaddedTable<OrtCompileApi> compile_table = {{
#define ORT_SLOT ORT_GUARDED_SLOT
#include "lissom/ort_compile_api.def"
}};

}  // namespace

const OrtCompileApi* GetCompileApi() { return compile_table.padded(); }

}  // namespace lissom::ort
