#pragma once

namespace lissom {

/// The threads of a session that asks for this many, or with 0 for the default. LISSOM_THREADS caps both.
int granted_threads(int asked);

}  // namespace lissom
