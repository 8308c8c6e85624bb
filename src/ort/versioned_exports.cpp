// The functions that Microsoft's Linux releases export, under each release's symbol version: see
// cmake/SymbolVersions.cmake. They forward, since GNU ld drops a plain symbol that shares an alias's address.
#include "lissom/ort_c_api.h"

#define ALIAS(function, version) ".symver versioned_" #function ", " #function "@" version "\n"
#define ALIASES(version)                                        \
  ALIAS(OrtGetApiBase, version)                                 \
  ALIAS(OrtSessionOptionsAppendExecutionProvider_CPU, version)  \
  ALIAS(OrtSessionOptionsAppendExecutionProvider_CUDA, version) \
  ALIAS(OrtSessionOptionsAppendExecutionProvider_Tensorrt, version)

#define FORWARD_PROVIDER(function)                                                                 \
  extern "C" ORT_EXPORT OrtStatus* function(OrtSessionOptions* options, int setting);              \
  extern "C" ORT_EXPORT OrtStatus* versioned_##function(OrtSessionOptions* options, int setting) { \
    return function(options, setting);                                                             \
  }

extern "C" ORT_EXPORT const OrtApiBase* versioned_OrtGetApiBase() { return OrtGetApiBase(); }
FORWARD_PROVIDER(OrtSessionOptionsAppendExecutionProvider_CPU)
FORWARD_PROVIDER(OrtSessionOptionsAppendExecutionProvider_CUDA)
FORWARD_PROVIDER(OrtSessionOptionsAppendExecutionProvider_Tensorrt)

asm(
#include "releases.def"
);
