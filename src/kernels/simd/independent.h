// LISSOM_INDEPENDENT stands before a loop whose iterations do not depend on each other.
#pragma once

#if defined(__clang__)
#define LISSOM_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define LISSOM_INDEPENDENT _Pragma("GCC ivdep")
#endif
