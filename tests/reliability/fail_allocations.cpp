// fail_allocations MODEL THREADS
//
// Loads and runs a model, whose inputs all have defaults, through the C ABI: once for each allocation that
// this takes, with that one failing, and once with all from that one on failing. The linker's --wrap
// brings the engine's calls of malloc and mmap here.
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <optional>
#include <string_view>
#include <utility>

#include "lissom/ort_c_api.h"
#include "ort/c_api/slots.h"

namespace {

std::atomic<long> live_blocks{0}, requests{0};
long first_failure = -1;
bool failure_lasts = false;

bool fails() {
  const long number = requests++;
  return first_failure >= 0 && (failure_lasts ? number >= first_failure : number == first_failure);
}

void* counted(void* block) {
  live_blocks += block != nullptr;
  return block;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" {
void* __real_malloc(size_t);
void __real_free(void*);
int __real_posix_memalign(void**, size_t, size_t);
void* __real_mmap64(void*, size_t, int, int, int, off64_t);
int __real_munmap(void*, size_t);

void* __wrap_malloc(size_t bytes) { return fails() ? nullptr : counted(__real_malloc(bytes)); }

int __wrap_posix_memalign(void** block, size_t alignment, size_t bytes) {
  if (fails() || __real_posix_memalign(block, alignment, bytes) != 0) return ENOMEM;
  counted(*block);
  return 0;
}

void __wrap_free(void* block) {
  live_blocks -= block != nullptr;
  __real_free(block);
}

void* __wrap_mmap64(void* at, size_t bytes, int access, int flags, int file, off64_t offset) {
  if (fails()) return errno = ENOMEM, MAP_FAILED;
  return counted(__real_mmap64(at, bytes, access, flags, file, offset));
}

int __wrap_munmap(void* start, size_t bytes) {
  --live_blocks;
  return __real_munmap(start, bytes);
}
}
// NOLINTEND(bugprone-reserved-identifier)

void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return __wrap_malloc(bytes + !bytes); }
void* operator new(size_t bytes, std::align_val_t alignment, const std::nothrow_t&) noexcept {
  void* block = nullptr;
  __wrap_posix_memalign(&block, std::max(static_cast<size_t>(alignment), sizeof block), bytes);
  return block;
}
void* operator new(size_t bytes) {
  void* block = operator new(bytes, std::nothrow);
  return block ? block : throw std::bad_alloc();
}
void* operator new(size_t bytes, std::align_val_t alignment) {
  void* block = operator new(bytes, alignment, std::nothrow);
  return block ? block : throw std::bad_alloc();
}
void operator delete(void* block) noexcept { __wrap_free(block); }
void operator delete(void* block, size_t) noexcept { __wrap_free(block); }
void operator delete(void* block, std::align_val_t) noexcept { __wrap_free(block); }
void operator delete(void* block, size_t, std::align_val_t) noexcept { __wrap_free(block); }

namespace {

const OrtApi& api = *lissom::ort::api_base.GetApi(ORT_API_VERSION);

void require(bool condition, const char* problem) {
  if (condition) return;
  std::fprintf(stderr, "with allocation %ld failing%s: %s\n", first_failure, failure_lasts ? " for good" : "",
               problem);
  std::_Exit(1);
}

bool succeeded(OrtStatus* status) {
  if (!status) return true;
  const char* message = api.GetErrorMessage(status);
  require(std::strstr(message, "memory"), message);
  api.ReleaseStatus(status);
  return false;
}

class Client {
 public:
  Client(const char* model, int threads) : model_(model) {
    succeeded(api.CreateEnv(ORT_LOGGING_LEVEL_ERROR, "", &environment_));
    succeeded(api.CreateSessionOptions(&options_));
    succeeded(api.SetIntraOpNumThreads(options_, threads));
  }

  /// A session that has failed a run must give the answer once there is memory again.
  void load_and_run() {
    OrtSession* session = nullptr;
    requests = 0;
    if (!succeeded(api.CreateSession(environment_, model_, options_, &session))) return;
    if (!run(session) || !run(session)) {
      requests = first_failure + 1;
      const bool lasted = std::exchange(failure_lasts, false);
      require(run(session), "the session did not recover");
      failure_lasts = lasted;
    }
    api.ReleaseSession(session);
  }

 private:
  bool run(OrtSession* session) {
    const char* name = "y";
    OrtValue* output = nullptr;
    if (!succeeded(api.Run(session, nullptr, nullptr, nullptr, 0, &name, 1, &output))) return false;
    void* data = nullptr;
    size_t bytes = 0;
    succeeded(api.GetTensorMutableData(output, &data));
    succeeded(api.GetTensorSizeInBytes(output, &bytes));
    const size_t digest = std::hash<std::string_view>()({static_cast<const char*>(data), bytes});
    require(digest == digest_.value_or(digest), "the answer changed");
    digest_ = digest;
    api.ReleaseValue(output);
    return true;
  }

  const char* model_;
  OrtEnv* environment_ = nullptr;
  OrtSessionOptions* options_ = nullptr;
  std::optional<size_t> digest_;
};

/// Returns the number of allocations.
long fail_each(Client& client, bool lasts, bool counts_leaks) {
  failure_lasts = lasts;
  for (first_failure = 0;; ++first_failure) {
    const long before = live_blocks;
    client.load_and_run();
    require(!counts_leaks || live_blocks <= before, "a block leaked");
    if (requests <= first_failure) return std::exchange(first_failure, -1);
  }
}

}  // namespace

int main(int count, char** words) {
  require(count == 3, "give a model and a number of threads");
  Client client(words[1], std::atoi(words[2]));
  fail_each(client, false, false);  // meanwhile the process makes its tables, which stay
  fail_each(client, true, true);
  std::printf("%ld\n", fail_each(client, false, true));
}
