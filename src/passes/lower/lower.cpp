#include "passes/lower/lower.h"

namespace lissom {
void lower(Graph&, const Options&) {}
}  // namespace lissom
