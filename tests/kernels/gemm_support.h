// What the tests of GEMMs, depthwise kernels and attention share.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <random>
#include <vector>

#include "base/memory/allocation.h"
#include "kernels/conv/window.h"
#include "kernels/gemm/plan.h"

namespace lissom {

/// Seeded choices. Small whole numbers make sums exact, whatever their order.
class Dice {
 public:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  bool toss() { return between(0, 1) == 1; }
  int64_t one_of(std::initializer_list<int64_t> values) {
    return values.begin()[between(0, std::ssize(values) - 1)];
  }

  std::vector<float> whole_numbers(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(between(-3, 3));
    return values;
  }
  std::vector<float> fractions(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(between(-9973, 9973)) / 9973;
    return values;
  }

  WindowAxis window_axis(int64_t max_output, int64_t kernel) {
    WindowAxis axis{.output = between(1, max_output),
                    .kernel = kernel,
                    .stride = one_of({1, 1, 2, 3}),
                    .dilation = one_of({1, 1, 1, 2})};
    const int64_t reach = (axis.output - 1) * axis.stride + (kernel - 1) * axis.dilation + 1;
    axis.pad_begin = between(0, std::min(kernel, reach) - 1);
    axis.pad_end = between(0, std::min(kernel, reach - axis.pad_begin) - 1);
    axis.input = reach - axis.pad_begin - axis.pad_end;
    return axis;
  }

 private:
  std::mt19937 engine_{7};
};

/// Runs the tasks one by one, the last first.
template <class Plan, class Data>
void run_tasks(const Plan& plan, const Data& data) {
  const std::shared_ptr<void> scratch = allocate(plan.scratch_bytes());
  for (int64_t task = plan.task_count(); task-- > 0;)
    plan.run(data, task, task + 1, static_cast<std::byte*>(scratch.get()));
}

/// Aligned bytes that hold no zeros by chance.
class Memory {
 public:
  explicit Memory(int64_t bytes) : owner_(allocate(bytes + 1)) {
    std::fill_n(data(), bytes, std::byte{0x55});
  }
  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(owner_.get());
  }

 private:
  std::shared_ptr<void> owner_;
};

/// Runs all stages.
inline void run_gemm(const GemmPlan& plan, GemmData data) {
  const Memory shared(plan.shared_bytes());
  data.shared = shared.data();
  for (int64_t row = plan.rows_to_prepare(); row-- > 0;) plan.prepare_rows(data, row, row + 1);
  run_tasks(plan, data);
}

inline Memory packed(const MicroKernel& kernel, const WeightMatrix& source) {
  const Memory panels(kernel.packed_bytes(source.taps * source.depth, source.columns));
  kernel.pack(panels.data(), source);
  return panels;
}

/// Tests each listed micro-kernel that this CPU runs, once. No formats means all.
inline void for_each_microkernel(std::initializer_list<WeightFormat> formats,
                                 const std::function<void(const MicroKernel&)>& test) {
  std::vector<const MicroKernel*> tested;
  for (const CpuTarget& target : available_targets()) {
    for (const MicroKernel* kernel : all_microkernels(target)) {
      const bool is_wanted = formats.size() == 0 || std::ranges::count(formats, kernel->weights) > 0;
      if (!is_wanted || std::ranges::count(tested, kernel) > 0) continue;
      tested.push_back(kernel);
      SCOPED_TRACE(testing::Message() << kernel->name << " of " << target.name);
      test(*kernel);
    }
  }
  EXPECT_FALSE(tested.empty());
}

/// The type of the elements that a floating-point micro-kernel packs.
inline ElementType float_weight_type(const MicroKernel& kernel) {
  return kernel.weights == WeightFormat::f16    ? ElementType::f16
         : kernel.weights == WeightFormat::bf16 ? ElementType::bf16
                                                : ElementType::f32;
}

/// Calls `visit(tap, pixel)` for each tap of an output pixel that lies inside the dense input.
template <class Visit>
void for_each_tap(const GridWindow& window, int64_t output_pixel, Visit visit) {
  for (int64_t tap = 0; tap < window[0].kernel * window[1].kernel * window[2].kernel; ++tap) {
    int64_t position = output_pixel, rest = tap, pixel = 0, stride = 1;
    bool inside = true;
    for (int i = 2; i >= 0; --i) {
      const WindowAxis& axis = window[i];
      const int64_t at =
          position % axis.output * axis.stride - axis.pad_begin + rest % axis.kernel * axis.dilation;
      inside &= at >= 0 && at < axis.input;
      pixel += at * stride;
      stride *= axis.input;
      position /= axis.output;
      rest /= axis.kernel;
    }
    if (inside) visit(tap, position * stride + pixel);
  }
}

/// The strides of a grid of pixels that lie `pixel_stride` apart.
inline GridVector pixel_strides(const GridWindow& window, int64_t WindowAxis::* size, int64_t pixel_stride) {
  GridVector strides = {0, 0, 0, pixel_stride};
  for (int axis = 2; axis >= 0; --axis) strides[axis] = strides[axis + 1] * (window[axis].*size);
  return strides;
}

/// A random epilogue, and what it should give.
struct Ending {
  Ending(Dice& dice, int64_t rows, int64_t columns)
      : residual_stride(columns + dice.between(0, 2)),
        scale(dice.whole_numbers(dice.toss() ? columns : 0)),
        bias(dice.whole_numbers(dice.toss() ? columns : 0)),
        residual(dice.whole_numbers(dice.toss() ? (rows - 1) * residual_stride + columns : 0)),
        shift(dice.whole_numbers(!scale.empty() && dice.toss() ? columns : 0)),
        activation{std::array{Unary::identity, Unary::clamp, Unary::abs}[dice.between(0, 2)], -5, 20} {}

  static const float* or_null(const std::vector<float>& values) {
    return values.empty() ? nullptr : values.data();
  }
  Epilogue epilogue() const { return {or_null(scale), or_null(bias), activation, or_null(shift)}; }

  float applied(float sum, int64_t row, int64_t column) const {
    if (!shift.empty()) sum += shift[column];
    if (!scale.empty()) sum *= scale[column];
    if (!bias.empty()) sum += bias[column];
    if (!residual.empty()) sum += residual[row * residual_stride + column];
    if (activation.function == Unary::clamp) return std::clamp(sum, activation.alpha, activation.beta);
    return activation.function == Unary::abs ? std::abs(sum) : sum;
  }

  int64_t residual_stride;
  std::vector<float> scale, bias, residual, shift;
  UnaryOperation activation;
};

}  // namespace lissom
