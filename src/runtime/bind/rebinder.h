// Incremental rebinding: replacing only the routines that new shapes reach.
#pragma once

#include "runtime/bind/segment.h"

namespace lissom {

/// Makes a segment with a record do what binding it from this entry would have done. Lifetimes stay, and so
/// do offsets while the buffers fit.
///
/// Returns false, and leaves the segment unusable and without a record, if a node comes out with other steps
/// or buffers than before, if it fails, or if so many nodes change that starting afresh is better.
bool rebind(Segment& segment, SegmentEntry entry, int threads);

}  // namespace lissom
