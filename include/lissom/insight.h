// Seeing into a run, and measuring the machine. A program that calls none of this links none of it.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lissom/options.h"
#include "lissom/value.h"

namespace lissom {

/// Which of a model's intermediate values to see. Those in branches and loops count too.
struct Watch {
  /// No rewrite hides these. A name that the model lacks is an error.
  std::vector<std::string> names;
  /// Adds each named result that is left after rewrites, which then go as they would unwatched.
  bool survivors = false;
  /// Gets a copy of a value each time that it is computed, on the run's thread; of a constant, once at
  /// load. If it assigns a numeric tensor of the same type and shape, the run goes on with that. A value
  /// that follows from shapes and constants alone cannot be replaced.
  std::function<void(std::string_view name, Value& value)> on_value;
};

/// Makes the sessions of these options show their values.
void watch_values(Options& options, Watch watch);

/// The f32 operations a second that these threads reach with nothing but multiply-adds.
double measure_peak_flops(int threads);
/// The bytes a second at which they read a block of this size, over and over.
double measure_bandwidth(int threads, size_t bytes);

}  // namespace lissom
