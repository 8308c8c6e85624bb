// What the driver promises for every listed micro-kernel.
#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "base/types/convert.h"
#include "kernels/gemm/int8/gemm.h"
#include "kernels/gemm/weight_only/gemm.h"
#include "kernels/gemm_support.h"

namespace lissom {
namespace {

/// Random rows and a random matrix with its bias, in the formats of one micro-kernel.
class RandomOperands {
 public:
  static constexpr int64_t depth = 96;

  RandomOperands(Dice& dice, const MicroKernel& kernel, int64_t rows, int64_t columns)
      : kernel_(kernel),
        shape_(GemmShape::of_matrices(rows, depth, columns)),
        a_(dice.fractions(rows * depth)),
        bias_(dice.fractions(columns)) {
    const bool is_blockwise = kernel.weights == WeightFormat::blockwise;
    if (is_blockwise) shape_.format = {4, 32, depth / 32};
    const ElementType type = is_blockwise                           ? ElementType::u32
                             : kernel.weights == WeightFormat::int8 ? ElementType::i8
                                                                    : float_weight_type(kernel);
    b_ = Memory(kernel.packed_bytes(shape_.b_rows(), columns));
    // Quantised weights are just the bytes of these floats.
    const std::vector<float> values = dice.fractions(depth * columns);
    std::vector<float> stored = values;
    if (size_of(type) == 2) convert(stored.data(), type, values.data(), ElementType::f32, std::ssize(values));
    kernel.pack(b_.data(), {{stored.data(), columns, 1}, type, shape_.b_rows(), columns});
    scales_ = dice.fractions(round_up(columns, kernel.tile.columns) * shape_.format.blocks);
  }

  /// Of the first rows of A.
  std::vector<float> product(int64_t rows, int threads) const {
    GemmShape shape = shape_;
    shape.grid[3] = rows;
    const float* bias = bias_.data();
    const Int8Quantization quantization{
        .epilogue = {.type = ElementType::f32, .bias = bias, .factor = 1e-4f}};
    std::vector<float> out(shape.rows() * shape.columns, 12345);
    run_gemm(GemmPlan(kernel_, shape, threads), {.a = a_.data(),
                                                 .b = b_.data(),
                                                 .out = out.data(),
                                                 .epilogue = {.bias = bias},
                                                 .quantization = &quantization,
                                                 .block_scales = scales_.data()});
    return out;
  }

 private:
  const MicroKernel& kernel_;
  GemmShape shape_;
  std::vector<float> a_, bias_, scales_;
  Memory b_{0};
};

TEST(GemmPlan, GivesTheSameBitsHoweverItIsCut) {
  for_each_microkernel({}, [](const MicroKernel& kernel) {
    if (!kernel.pack_b) return;  // tests/runtime/test_thread_counts.py has those that read B in place
    Dice dice;
    for (const int64_t rows : {50, 400}) {
      const RandomOperands operands(dice, kernel, rows, 150);
      const std::vector<float> whole = operands.product(rows, 1), few = operands.product(3, 1);
      for (const int threads : {2, 5, 128}) EXPECT_EQ(operands.product(rows, threads), whole);
      EXPECT_TRUE(std::equal(few.begin(), few.end(), whole.begin()));
    }
  });
}

TEST(GemmPlan, SetsUpAThreadAroundItsTasks) {
  static std::string calls;
  MicroKernel kernel = MicroKernels::of<WeightFormat::f32>().packer();
  kernel.scratch_bytes = [](const GemmPlan&) { return int64_t{0}; };
  kernel.enter_thread = [] { calls += '('; };
  kernel.prepare_a = [](const GemmBlock&) { calls += 'a'; };
  kernel.multiply = [](const GemmBlock&, const GemmPanel&) { calls += 'b'; };
  kernel.leave_thread = [] { calls += ')'; };
  calls.clear();
  const GemmPlan plan(kernel,
                      GemmShape::of_matrices(kernel.blocking.min_rows + 1, 1, kernel.tile.columns + 1), 1);
  plan.run({}, 0, plan.task_count(), nullptr);
  EXPECT_EQ(calls, "(abbabb)");
  calls.clear();
  plan.run({.plan = plan, .rows = 1, .first_panel = 1, .end_panel = 2});
  EXPECT_EQ(calls, "(ab)");
}

TEST(MicroKernels, AreChosenByFeaturesAndShape) {
  for (const CpuTarget& target : available_targets()) {
    const bool has_dots = target.name != name_of(target.isa);
    const std::string bytes = includes(target.features, CpuFeatures::i8mm) ? "int8_i8mm"
                              : has_dots                                   ? "int8_dot"
                                                                           : "int8_pairs";
    EXPECT_EQ(MicroKernels::of<WeightFormat::int8>(target).choose(GemmShape::of_matrices(8, 32, 8)).name,
              bytes);

    const auto blockwise = [&](int64_t rows, bool may_quantize_a) -> std::string {
      GemmShape shape = GemmShape::of_matrices(rows, 32, 8);
      shape.format = {4, 32, 1};
      shape.may_quantize_a = may_quantize_a;
      return MicroKernels::of<WeightFormat::blockwise>(target).choose(shape).name;
    };
    EXPECT_EQ(blockwise(1, true), has_dots ? "blockwise_int8_dot" : "blockwise_int8_pairs");
    EXPECT_EQ(blockwise(2, true), "blockwise_" + bytes);
    EXPECT_EQ(blockwise(3, false), "blockwise_gemv");
    EXPECT_EQ(blockwise(4, false), "blockwise_dequantizing");
  }
}

}  // namespace
}  // namespace lissom
