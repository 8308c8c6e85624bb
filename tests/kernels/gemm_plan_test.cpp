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

/// Random rows and a stack of random matrices with their biases, in the formats of one micro-kernel.
class RandomOperands {
 public:
  static constexpr int64_t depth = 96, matrices = 5;

  RandomOperands(Dice& dice, const MicroKernel& kernel, int64_t rows, int64_t columns)
      : kernel_(kernel),
        shape_(GemmShape::of_matrices(rows, depth, columns)),
        a_(dice.fractions(rows * depth)),
        bias_(dice.fractions(matrices * columns)) {
    const bool is_blockwise = kernel.weights == WeightFormat::blockwise;
    if (is_blockwise) shape_.format = {4, 32, depth / 32};
    const ElementType type = is_blockwise                           ? ElementType::u32
                             : kernel.weights == WeightFormat::int8 ? ElementType::i8
                                                                    : float_weight_type(kernel);
    b_bytes_ = round_up(kernel.packed_bytes(shape_.b_rows(), columns), 64);
    b_ = Memory(matrices * b_bytes_);
    for (int64_t i = 0; i < matrices; ++i) {
      // Quantised weights are just the bytes of these floats.
      const std::vector<float> values = dice.fractions(depth * columns);
      std::vector<float> stored = values;
      if (size_of(type) == 2)
        convert(stored.data(), type, values.data(), ElementType::f32, std::ssize(values));
      kernel.pack(b_.data() + i * b_bytes_, {{stored.data(), columns, 1}, type, shape_.b_rows(), columns});
    }
    scale_count_ = round_up(columns, kernel.tile.columns) * shape_.format.blocks;
    scales_ = dice.fractions(matrices * scale_count_);
  }

  /// Of `rows` rows of A from `first` on, and one matrix.
  std::vector<float> product(int64_t first, int64_t rows, int64_t matrix, int threads) const {
    GemmShape shape = shape_;
    shape.grid[3] = rows;
    return run(shape, first, matrix, nullptr, threads);
  }

  std::vector<float> product_by_experts(const std::vector<int64_t>& choices, int64_t per_token,
                                        int threads) const {
    GemmShape shape = shape_;
    shape.grid[3] = std::ssize(choices);
    shape.experts = {matrices, b_bytes_, per_token};
    return run(shape, 0, 0, choices.data(), threads);
  }

 private:
  std::vector<float> run(const GemmShape& shape, int64_t first, int64_t matrix, const int64_t* choices,
                         int threads) const {
    const float* bias = bias_.data() + matrix * shape.columns;
    const Int8Quantization quantization{
        .epilogue = {.type = ElementType::f32, .bias = bias, .factor = 1e-4f}};
    std::vector<float> out(shape.rows() * shape.columns, 12345);
    run_gemm(GemmPlan(kernel_, shape, threads),
             {.a = reinterpret_cast<const char*>(a_.data()) + first * depth * size_of(kernel_.activations),
              .b = b_.data() + matrix * b_bytes_,
              .out = out.data(),
              .epilogue = {.bias = bias},
              .quantization = &quantization,
              .block_scales = scales_.data() + matrix * scale_count_,
              .experts = choices});
    return out;
  }

  const MicroKernel& kernel_;
  GemmShape shape_;
  std::vector<float> a_, bias_, scales_;
  Memory b_{0};
  int64_t b_bytes_, scale_count_;
};

TEST(GemmPlan, GivesTheSameBitsHoweverItIsCut) {
  for_each_microkernel({}, [](const MicroKernel& kernel) {
    Dice dice;
    for (const int64_t rows : {50, 400}) {
      const RandomOperands operands(dice, kernel, rows, 150);
      const std::vector<float> whole = operands.product(0, rows, 0, 1), few = operands.product(0, 3, 0, 1);
      for (const int threads : {2, 5, 128}) EXPECT_EQ(operands.product(0, rows, 0, threads), whole);
      EXPECT_TRUE(std::equal(few.begin(), few.end(), whole.begin()));
    }
  });
}

TEST(GemmPlan, MultipliesEachRowByTheExpertThatItChose) {
  for_each_microkernel({}, [](const MicroKernel& kernel) {
    Dice dice;
    for (const int64_t tokens : {1, 2, 9, 450}) {
      const int64_t per_token = dice.between(1, 3), columns = dice.one_of({5, 70, 129});
      const RandomOperands operands(dice, kernel, tokens, columns);
      // One expert gets enough rows for several blocks, and another gets none.
      std::vector<int64_t> choices(tokens * per_token);
      std::vector<float> expected;
      for (int64_t row = 0; row < std::ssize(choices); ++row) {
        choices[row] = dice.one_of({0, 2, 3, 4, 4, 4, 4, 4, 4, 4});
        const std::vector<float> own = operands.product(row / per_token, 1, choices[row], 1);
        expected.insert(expected.end(), own.begin(), own.end());
      }
      for (const int threads : {1, 3})
        ASSERT_EQ(operands.product_by_experts(choices, per_token, threads), expected) << tokens << " tokens";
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
}

TEST(MicroKernels, AreChosenByFeaturesAndShape) {
  for (const CpuTarget& target : available_targets()) {
    const bool has_dots = target.name != name_of(target.isa);
    const std::string bytes = has_dots ? "int8_dot" : "int8_pairs";
    EXPECT_EQ(MicroKernels::of<WeightFormat::int8>(target).choose(GemmShape::of_matrices(8, 32, 8)).name,
              bytes);

    const auto blockwise = [&](int64_t rows, bool may_quantize_a) -> std::string {
      GemmShape shape = GemmShape::of_matrices(rows, 32, 8);
      shape.format = {4, 32, 1};
      shape.may_quantize_a = may_quantize_a;
      return MicroKernels::of<WeightFormat::blockwise>(target).choose(shape).name;
    };
    EXPECT_EQ(blockwise(1, true), "blockwise_" + bytes);
    EXPECT_EQ(blockwise(3, false), "blockwise_gemv");
    EXPECT_EQ(blockwise(4, false), "blockwise_dequantizing");
  }
}

}  // namespace
}  // namespace lissom
