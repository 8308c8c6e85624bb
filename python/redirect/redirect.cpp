// An auditor for glibc's dynamic linker (LD_AUDIT): whoever asks for ONNX Runtime's library gets the one
// that LISSOM_LIBRARY names. Unlike a preloaded library this also catches dlopen of a full path, and
// loads nothing into programs that never ask. It enters every child process, so it needs no C library.

#include <link.h>

#include <cstdint>

namespace {

const char* replacement = nullptr;

/// The rest of `text` if it starts with `prefix`, or else null.
const char* after(const char* text, const char* prefix) {
  while (*prefix) {
    if (*text++ != *prefix++) return nullptr;
  }
  return text;
}

bool is_hex(char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f'); }

/// [lib]onnxruntime[-HASH].so[.VERSION], where auditwheel adds the hash; not libonnxruntime-genai.so.
bool names_onnxruntime(const char* path) {
  const char* name = path;
  for (; *path; ++path) {
    if (*path == '/') name = path + 1;
  }
  if (const char* rest = after(name, "lib")) name = rest;
  name = after(name, "onnxruntime");
  if (!name) return false;
  if (*name == '-') {
    for (++name; is_hex(*name);) ++name;
  }
  name = after(name, ".so");
  return name && (*name == '\0' || *name == '.');
}

// The value is copied, since programs that set their title overwrite their environment.
[[gnu::constructor]] void read_environment(int /*count*/, char** /*arguments*/, char** environment) {
  static char path[4096];
  for (; environment && *environment; ++environment) {
    const char* value = after(*environment, "LISSOM_LIBRARY=");
    for (unsigned i = 0; value && i < sizeof(path); ++i) {
      path[i] = value[i];
      if (value[i]) continue;
      replacement = i ? path : nullptr;
      return;
    }
  }
}

}  // namespace

// The first version of the interface has all that is needed, and every glibc accepts it.
extern "C" [[gnu::visibility("default")]] unsigned la_version(unsigned /*newest*/) { return 1; }

extern "C" [[gnu::visibility("default")]] char* la_objsearch(const char* name, uintptr_t* /*cookie*/,
                                                             unsigned flag) {
  return const_cast<char*>(flag == LA_SER_ORIG && replacement && names_onnxruntime(name) ? replacement
                                                                                         : name);
}
