#include "passes/lower/channel_affine.h"

#include <cmath>
#include <limits>
#include <utility>

namespace lissom {
namespace {

bool fits_float(double value) { return std::abs(value) <= std::numeric_limits<float>::max(); }

double as_float(double value) { return static_cast<float>(value); }

/// Makes a channel give (x + shift) * scale + bias, for constants that need not be floats.
bool set_merged(ChannelAffine& affine, size_t channel, double shift, double scale, double bias) {
  if (!fits_float(shift) || !fits_float(scale) || !fits_float(bias)) return false;
  if (as_float(bias) != bias || as_float(scale) != scale) {
    // Their rounding would show where the product cancels the bias. Subtracting the root of the whole
    // function cancels exactly instead.
    const double root = -shift - bias / scale;
    if (std::abs(root) < 0x1p100 && std::abs(scale) > 0x1p-100) {
      shift = -as_float(root);
      bias = (-root - shift) * scale;
    }
  }
  affine.shift[channel] = shift;
  affine.scale[channel] = scale;
  affine.bias[channel] = bias;
  return true;
}

}  // namespace

bool ChannelAffine::add(const Column& addends) {
  if (scale.empty() && !bias.empty()) multiply(Column(addends.size(), 1));
  if (bias.empty()) {
    bias = addends;
    return true;
  }
  shift.resize(addends.size());
  for (size_t i = 0; i < addends.size(); ++i) {
    if (!set_merged(*this, i, shift[i], scale[i], bias[i] + addends[i])) return false;
  }
  return true;
}

bool ChannelAffine::multiply(const Column& factors) {
  if (scale.empty()) {
    shift = std::exchange(bias, {});
    scale = factors;
    return true;
  }
  shift.resize(factors.size());
  bias.resize(factors.size());
  for (size_t i = 0; i < factors.size(); ++i) {
    // A dead channel's scale may underflow, but not the product of two that a large x would make up for.
    constexpr double tiny = 0x1p-24;
    const double merged = scale[i] * factors[i];
    const bool underflows = merged != 0 && std::abs(merged) < std::numeric_limits<float>::min();
    if (underflows && std::abs(scale[i]) < tiny && std::abs(factors[i]) < tiny) return false;
    if (!set_merged(*this, i, shift[i], merged, bias[i] * factors[i])) return false;
  }
  return true;
}

}  // namespace lissom
