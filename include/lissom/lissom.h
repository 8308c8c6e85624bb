// Everything in Lissom's C++ API.
#pragma once

#include "lissom/device.h"      // IWYU pragma: export
#include "lissom/error.h"       // IWYU pragma: export
#include "lissom/extensions.h"  // IWYU pragma: export
#include "lissom/insight.h"
#include "lissom/placement.h"  // IWYU pragma: export
#include "lissom/session.h"    // IWYU pragma: export
#include "lissom/system.h"     // IWYU pragma: export
#include "lissom/tensor.h"     // IWYU pragma: export
#include "lissom/value.h"      // IWYU pragma: export
