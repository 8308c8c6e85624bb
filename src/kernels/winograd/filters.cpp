#include "kernels/winograd/filters.h"

#include <algorithm>
#include <bit>

#include "kernels/gemm/float/gemm.h"
#include "kernels/simd/dispatch.h"
#include "kernels/winograd/level.h"

namespace lissom {

std::vector<LostTap> WinogradFilters::pack(Isa isa, float* packed, const void* weights, int64_t inputs,
                                           int64_t outputs, int64_t taps,
                                           FunctionRef<float*(float*, const float*, int64_t)> transform) {
  const F32GemmKernels& panels = kernels<F32GemmKernels>(isa);
  const int64_t filter = taps * inputs;
  const int64_t largest_size = packed_size(isa, inputs, std::min<int64_t>(outputs, panels.panel_width));
  std::vector<float> panel(taps * largest_size);
  std::vector<uint32_t> indices(panel.size() + 1);
  // The least gain keeps inputs that could overflow in their own transform from passing as quiet.
  std::vector<Level> peaks(largest_size), gains(inputs, level_of_power(-40));
  std::vector<LostTap> lost;
  float* points = packed + points_offset(inputs);
  for (int64_t column = 0; column < outputs; column += panels.panel_width) {
    const int64_t columns = std::min<int64_t>(outputs - column, panels.panel_width);
    const int64_t width = packed_size(isa, 1, columns), size = inputs * width;
    panels.pack(panel.data(), {static_cast<const char*>(weights) + 4 * column * filter, 1, filter}, taps,
                inputs, columns);
    points = transform(points, panel.data(), size);

    const int64_t found = kernels<WinogradLevelKernels>(isa).survey_taps(peaks.data(), indices.data(),
                                                                         panel.data(), taps, size);
    for (const uint32_t index : std::span(indices).first(found))
      lost.push_back({static_cast<uint32_t>(column * filter + index), panel[index]});
    for (int64_t i = 0; i < inputs; ++i)
      gains[i] = std::max(gains[i], std::ranges::max(std::span(peaks).subspan(i * width, width)));
  }

  std::fill_n(packed, points_offset(inputs), 0.0f);
  const auto count = static_cast<uint32_t>(lost.size());
  std::memcpy(packed, &count, sizeof count);
  constexpr Level nan = INT32_MAX;
  for (int64_t i = 0; i < inputs; ++i)
    packed[header_size + i] = std::bit_cast<float>(gains[i] > highest_tap_level ? nan : gains[i]);
  return lost;
}

}  // namespace lissom
