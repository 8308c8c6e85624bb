#pragma once

#include <vector>

namespace lissom {

/// A value for each channel.
using Column = std::vector<double>;

/// (x + shift) * scale + bias on each channel, to which further steps can be appended.
///
/// A step that finds its place free takes it, and so rounds as the node that it comes from. Any other is
/// merged so that the result stays within a few units of its last place, however much of x the constants
/// cancel.
struct ChannelAffine {
  // These return false, and leave the columns undefined, if a merged constant would be out of range.
  bool add(const Column& addends);
  bool multiply(const Column& factors);

  // Each is empty if there is no such step. A shift comes only with a scale.
  Column shift, scale, bias;
};

}  // namespace lissom
