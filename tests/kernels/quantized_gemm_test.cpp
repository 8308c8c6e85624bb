#include <gtest/gtest.h>

#include <cmath>

#include "gemm_support.h"
#include "kernels/conv/int8_depthwise.h"
#include "kernels/conv/int8_pool.h"
#include "kernels/gemm/weight_only/gemm.h"
#include "kernels/quantize/int8_elementwise.h"

namespace lissom {
namespace {

/// Quantised values within `reach` of the middle of their type's range, many of them at its ends.
std::vector<uint8_t> random_bytes(Dice& dice, int64_t count, bool is_signed, int reach = 128) {
  std::vector<uint8_t> bytes(count);
  for (uint8_t& byte : bytes) {
    const int64_t value = dice.toss() ? dice.between(-reach, reach) : dice.one_of({-reach, reach});
    byte = static_cast<uint8_t>(std::min<int64_t>(value, 127) + (is_signed ? 0 : 128));
  }
  return bytes;
}

ElementType byte_type(bool is_signed) { return is_signed ? ElementType::i8 : ElementType::u8; }

int value_of(uint8_t byte, bool is_signed) { return is_signed ? static_cast<int8_t>(byte) : byte; }

TEST(Int8Gemm, IsExactForAllShapesSignsAndZeros) {
  for_each_microkernel({WeightFormat::int8}, [](const MicroKernel& kernel) {
    Dice dice;
    for (int trial = 0; trial < 300; ++trial) {
      const int64_t rows = trial % 50 ? dice.between(1, 40) : 300, depth = dice.between(0, 70);
      const int64_t columns = dice.between(1, 140);
      const bool a_signed = dice.toss(), b_signed = dice.toss(), transposed = dice.toss();
      const auto a = random_bytes(dice, rows * depth, a_signed),
                 a_zero_points = random_bytes(dice, rows, a_signed);
      // A few outliers among weights at the limits of 16-bit sums mix all kinds of steps in a panel.
      auto b =
          random_bytes(dice, depth * columns, b_signed, static_cast<int>(dice.one_of({32, 33, 64, 65, 128})));
      for (int64_t i = depth ? dice.one_of({0, 3, 20, depth * columns / 8}) : 0; i > 0; --i)
        b[dice.between(0, depth * columns - 1)] = static_cast<uint8_t>(dice.between(0, 255));
      const auto b_zero_points = random_bytes(dice, columns, b_signed, dice.toss() ? 0 : 128);
      const int64_t a_step = dice.toss(), b_step = dice.toss();
      const MatrixView matrix{b.data(), transposed ? 1 : columns, transposed ? depth : 1};
      const Memory panels = packed(kernel, {matrix, byte_type(b_signed), depth, columns});

      std::vector<int32_t> out(rows * columns), expected(out.size());
      const Int8Quantization quantization{
          .a_is_signed = a_signed,
          .row_zero_points = {a_zero_points.data(), a_step},
          .epilogue = {.b_is_signed = b_signed, .column_zero_points = {b_zero_points.data(), b_step}}};
      run_gemm(GemmPlan(kernel, GemmShape::of_matrices(rows, depth, columns),
                        static_cast<int>(dice.between(1, 3))),
               {.a = a.data(), .b = panels.data(), .out = out.data(), .quantization = &quantization});

      for (int64_t at = 0; at < rows * columns; ++at) {
        const int64_t i = at / columns, j = at % columns;
        for (int64_t k = 0; k < depth; ++k) {
          expected[at] +=
              (value_of(a[i * depth + k], a_signed) - value_of(a_zero_points[i * a_step], a_signed)) *
              (value_of(b[k * matrix.row_stride + j * matrix.column_stride], b_signed) -
               value_of(b_zero_points[j * b_step], b_signed));
        }
      }
      ASSERT_EQ(out, expected) << "trial " << trial;
    }
  });
}

int32_t counted(uint8_t stored, const QuantParams& quant) { return stored ^ (quant.is_signed ? 128 : 0); }
float decoded(uint8_t stored, const QuantParams& quant) {
  return static_cast<float>(counted(stored, quant) - quant.zero_point) * quant.scale;
}
uint8_t encoded(float value, const QuantParams& quant) {
  const float quantized = std::nearbyint(value / quant.scale) + static_cast<float>(quant.zero_point);
  const float inside = std::clamp(quantized, static_cast<float>(quant.low), static_cast<float>(quant.high));
  return static_cast<uint8_t>(counted(static_cast<uint8_t>(inside), quant));
}

/// Its scale is a power of two, which keeps all arithmetic exact.
QuantParams some_quant_params(Dice& dice) {
  return {static_cast<float>(dice.one_of({1, 2, 4})), static_cast<int32_t>(dice.between(0, 255)), dice.toss(),
          static_cast<int32_t>(dice.one_of({0, 0, 40})), static_cast<int32_t>(dice.one_of({255, 255, 200}))};
}

/// A convolution of random quantised values that is requantised in a random way, and what it should give.
struct QuantizedConv {
  QuantizedConv(Dice& dice, Isa isa, bool depthwise)
      : window{WindowAxis{}, dice.window_axis(4, dice.one_of({1, 1, 3, 5})),
               dice.window_axis(40, dice.between(1, 7))},
        channels(depthwise ? dice.between(1, 140) : dice.one_of({1, 3, 8, 33})),
        filters(depthwise ? channels : dice.between(1, 70)),
        depth(depthwise ? 1 : channels),
        taps(window[1].kernel * window[2].kernel),
        pixels(2 * window[1].output * window[2].output),
        strides(pixel_strides(window, &WindowAxis::input, channels)),
        residual_stride(dice.toss() ? filters : 0),
        x(random_bytes(dice, 2 * strides[0], false)),
        w(random_bytes(dice, filters * taps * depth, false)),
        zero_points(random_bytes(dice, filters + 1, false)),
        residual(random_bytes(dice, pixels * filters, false)),
        table(random_bytes(dice, 256, false)),
        out(pixels * filters),
        quantization{.a_is_signed = dice.toss(), .row_zero_points = {&zero_points.back()}},
        data{.a = x.data(),
             .out = out.data(),
             .residual = dice.toss() ? residual.data() : nullptr,
             .quantization = &quantization} {
    quantization.epilogue = {
        .type = ElementType::u8,
        .b_is_signed = dice.toss(),
        .column_zero_points = {dice.toss() ? zero_points.data() : nullptr, 1},
        .factor = 1.0f / 256,
        .requantization = {some_quant_params(dice), some_quant_params(dice), some_quant_params(dice),
                           dice.toss() ? table.data() : nullptr},
        .requantize = kernels<Int8ElementwiseKernels>(isa).requantize};
  }

  /// The filters are [filter][tap][depth].
  std::vector<uint8_t> expected() const {
    const Int8Epilogue& epilogue = quantization.epilogue;
    std::vector<uint8_t> result;
    for (int64_t at = 0; at < pixels * filters; ++at) {
      const int64_t j = at % filters, first_channel = depth == channels ? 0 : j;
      const int zero_point =
          value_of(epilogue.column_zero_points.data ? zero_points[j] : 0, epilogue.b_is_signed);
      int32_t sum = 0;
      for_each_tap(window, at / filters, [&](int64_t tap, int64_t pixel) {
        for (int64_t k = 0; k < depth; ++k) {
          sum += (value_of(x[pixel * channels + first_channel + k], quantization.a_is_signed) -
                  value_of(zero_points.back(), quantization.a_is_signed)) *
                 (value_of(w[(j * taps + tap) * depth + k], epilogue.b_is_signed) - zero_point);
        }
      });
      uint8_t quantized = encoded(static_cast<float>(sum) * epilogue.factor, epilogue.requantization.product);
      if (data.residual) {
        const float other =
            decoded(residual[at / filters * residual_stride + j], epilogue.requantization.residual);
        quantized =
            encoded(decoded(quantized, epilogue.requantization.product) + other, epilogue.requantization.sum);
      }
      result.push_back(epilogue.requantization.table ? table[quantized] : quantized);
    }
    return result;
  }

  GridWindow window;
  int64_t channels, filters, depth, taps, pixels;
  GridVector strides;
  int64_t residual_stride;
  std::vector<uint8_t> x, w, zero_points, residual, table, out;
  Int8Quantization quantization;
  GemmData data;
};

TEST(Int8Gemm, ConvolvesAndRequantises) {
  for_each_microkernel({WeightFormat::int8}, [](const MicroKernel& kernel) {
    Dice dice;
    for (int trial = 0; trial < 60; ++trial) {
      QuantizedConv conv(dice, kernel.isa, false);
      const int64_t terms = conv.taps * conv.depth;
      const Memory panels = packed(kernel, {{conv.w.data(), 1, terms},
                                            byte_type(conv.quantization.epilogue.b_is_signed),
                                            terms,
                                            conv.filters});
      conv.data.b = panels.data();
      run_gemm(GemmPlan(kernel,
                        {.grid = {2, 1, conv.window[1].output, conv.window[2].output},
                         .depth = conv.depth,
                         .columns = conv.filters,
                         .taps = window_taps(conv.window, conv.strides),
                         .a_steps = window_steps(conv.window, conv.strides),
                         .out_steps = {0, 0, 0, conv.filters},
                         .residual_steps = {0, 0, 0, conv.residual_stride},
                         .result_size = 1},
                        static_cast<int>(dice.between(1, 3))),
               conv.data);
      ASSERT_EQ(conv.out, conv.expected()) << "trial " << trial;
    }
  });
}

TEST(Int8Depthwise, ConvolvesAndRequantises) {
  for (const CpuTarget& target : available_targets()) {
    Dice dice;
    for (int trial = 0; trial < 50; ++trial) {
      QuantizedConv conv(dice, target.isa, true);
      const ByteFilters filters{conv.w.data(), conv.quantization.epilogue.b_is_signed, conv.channels,
                                conv.window[1].kernel, conv.window[2].kernel};
      const Memory panels(packed_depthwise_bytes(target.isa, filters));
      pack_depthwise(target.isa, panels.data(), filters);
      conv.data.b = panels.data();
      run_tasks(Int8Depthwise(target, {2, conv.channels, conv.window, conv.strides, conv.residual_stride}),
                conv.data);
      ASSERT_EQ(conv.out, conv.expected()) << target.name << ", trial " << trial;
    }
  }
}

TEST(QuantizedValues, AreAddedMultipliedAndLookedUp) {
  for (const Isa isa : available_isas()) {
    Dice dice;
    const Int8ElementwiseKernels& loops = kernels<Int8ElementwiseKernels>(isa);
    for (int64_t count = 1; count < 300; count += 7) {
      const auto a = random_bytes(dice, count, false), b = random_bytes(dice, count, false),
                 table = random_bytes(dice, 256, false);
      BinaryQuantParams quants{some_quant_params(dice), some_quant_params(dice), some_quant_params(dice)};
      quants.a.scale = 0.0123f;
      std::vector<uint8_t> sums(count), products(count), entries(count);
      loops.add({sums.data(), {a.data(), b.data()}, count, {.data = &quants}});
      loops.multiply({products.data(), {a.data(), b.data()}, count, {.data = &quants}});
      loops.look_up({entries.data(), {a.data()}, count, {.data = table.data()}});
      for (int64_t i = 0; i < count; ++i) {
        const volatile float x = decoded(a[i], quants.a), y = decoded(b[i], quants.b);  // so never contracted
        ASSERT_EQ(sums[i], encoded(x + y, quants.result)) << name_of(isa);
        ASSERT_EQ(products[i], encoded(x * y, quants.result)) << name_of(isa);
        ASSERT_EQ(entries[i], table[a[i]]) << name_of(isa);
      }
    }
  }
}

TEST(Int8Pool, GivesMaximaAndAverages) {
  for (const Isa isa : available_isas()) {
    Dice dice;
    for (int trial = 0; trial < 40; ++trial) {
      const GridWindow window = {dice.window_axis(2, 2), dice.window_axis(3, 3), dice.window_axis(5, 2)};
      const int64_t channels = dice.between(1, 140),
                    size = 2 * pixel_strides(window, &WindowAxis::output, channels)[0];
      DepthwiseShape shape{DepthwiseKind::maximum, 2, channels, window,
                           pixel_strides(window, &WindowAxis::input, channels)};
      const QuantParams quant = some_quant_params(dice);
      const auto x = random_bytes(dice, 2 * shape.input_strides[0], false);
      std::vector<uint8_t> maxima(size);
      std::vector<float> averages(size);
      for (void* out : {static_cast<void*>(maxima.data()), static_cast<void*>(averages.data())}) {
        const Int8Pool pool(isa, shape, quant);
        for (int64_t task = 0; task < pool.task_count(); ++task) pool.run(out, x.data(), task);
        shape.kind = DepthwiseKind::average;
      }
      for (int64_t at = 0; at < size; ++at) {
        int32_t greatest = 0;
        float sum = 0, count = 0;
        for_each_tap(window, at / channels, [&](int64_t, int64_t pixel) {
          const uint8_t quantized = x[pixel * channels + at % channels];
          greatest = std::max(greatest, counted(quantized, quant));
          sum += decoded(quantized, quant);
          ++count;
        });
        ASSERT_EQ(counted(maxima[at], quant), greatest) << name_of(isa) << ", trial " << trial;
        ASSERT_TRUE(count == 0 || averages[at] == sum / count) << name_of(isa) << ", trial " << trial;
      }
    }
  }
}

TEST(BlockValues, AreNarrowedOnlyIfAllOfThemStayTheSame) {
  const auto type_with = [](float last) {
    constexpr int64_t columns = 70, blocks = 3;
    const auto read = [&](float* values, int64_t first, int64_t count) {
      std::fill_n(values, count * blocks, 0.5f);
      if (first + count == columns) values[count * blocks - 1] = last;
    };
    return BlockValues{MicroKernels::of<WeightFormat::blockwise>().packer(), columns, blocks, read}
        .narrowest_type();
  };
  EXPECT_EQ(type_with(0x1.02p-100f), ElementType::bf16);
  EXPECT_EQ(type_with(0x1.004p0f), ElementType::f16);
  EXPECT_EQ(type_with(0x1.004p-20f), ElementType::f32);
  EXPECT_EQ(type_with(0.1f), ElementType::f32);
}

TEST(WeightOnlyGemm, GivesARowTheSameBitsInEveryTile) {
  for_each_microkernel({WeightFormat::blockwise}, [](const MicroKernel& kernel) {
    if (kernel.accumulator != ElementType::i32) return;
    Dice dice;
    for (const int bits : {2, 4, 8}) {
      const WeightOnlyFormat format{bits, dice.one_of({16, 32, 64}), 3};
      const int64_t most_rows = 23, columns = 19, depth = format.depth();
      const std::vector<float> a = dice.fractions(most_rows * depth);
      const auto b = random_bytes(dice, 4 * columns * format.words(), false);
      const Memory panels = packed(kernel, items_by_column(b.data(), columns, format.words()));
      const auto read = [&](float* values, int64_t, int64_t count) {
        std::ranges::copy(dice.fractions(count * format.blocks), values);
      };
      const BlockValues values{kernel, columns, format.blocks, read};
      const Memory scales(values.packed_bytes(ElementType::f32));
      values.pack(scales.data(), ElementType::f32);
      const auto product_by = [&](int64_t rows) {
        std::vector<float> out(most_rows * columns);
        for (int64_t row = 0; row < most_rows; row += rows) {
          GemmShape shape = GemmShape::of_matrices(std::min(rows, most_rows - row), depth, columns);
          shape.format = format;
          run_gemm(GemmPlan(kernel, shape, 1), {.a = &a[row * depth],
                                                .b = panels.data(),
                                                .out = &out[row * columns],
                                                .block_scales = scales.data()});
        }
        return out;
      };
      const std::vector<float> expected = product_by(1);
      for (const int64_t rows : {7, 23})
        ASSERT_EQ(product_by(rows), expected) << bits << " bits, " << rows << " rows";
    }
  });
}

TEST(WeightOnlyGemm, IsExactOnWholeNumbers) {
  for_each_microkernel({WeightFormat::blockwise}, [](const MicroKernel& kernel) {
    Dice dice;
    for (int trial = 0; trial < 150; ++trial) {
      WeightOnlyFormat format{static_cast<int>(dice.one_of({2, 4, 8})), dice.one_of({16, 32, 128}),
                              trial % 7 ? dice.between(1, 3) : 17};
      const std::vector<float> codebook = dice.whole_numbers(16);
      if (format.bits == 4 && trial % 3 == 0 && kernel.accumulator == ElementType::f32)
        format.codebook = codebook.data();
      const int64_t rows = trial % 50 ? dice.between(1, 15) : 270, columns = dice.between(1, 140),
                    depth = format.depth();
      // Each block reaches 127, so rounding it to 8 bits changes nothing.
      std::vector<float> a(rows * depth), scales(columns * format.blocks);
      for (size_t i = 0; i < a.size(); ++i)
        a[i] = static_cast<float>(i % 16 < 3 ? dice.one_of({-127, 127}) : dice.between(-20, 20));
      for (float& scale : scales) scale = static_cast<float>(dice.one_of({-1, 1, 2}));
      const bool has_zero_points = !format.codebook && dice.toss();
      const std::vector<float> zero_points = dice.whole_numbers(columns * format.blocks),
                               bias = dice.whole_numbers(columns);
      const auto b = random_bytes(dice, 4 * columns * format.words(), false);
      const auto pack_values = [&](const std::vector<float>& all, ElementType& type) {
        type = std::array{ElementType::f32, ElementType::f16, ElementType::bf16}[dice.between(0, 2)];
        const auto read = [&](float* values, int64_t first, int64_t count) {
          std::copy_n(all.begin() + first * format.blocks, count * format.blocks, values);
        };
        const BlockValues values{kernel, columns, format.blocks, read};
        Memory memory(values.packed_bytes(type));
        values.pack(memory.data(), type);
        return memory;
      };
      const Memory panels[] = {packed(kernel, items_by_column(b.data(), columns, format.words())),
                               pack_values(scales, format.scale_type),
                               pack_values(zero_points, format.zero_point_type)};

      GemmShape shape = GemmShape::of_matrices(rows, depth, columns);
      shape.format = format;
      std::vector<float> out(rows * columns), expected(out.size());
      run_gemm(GemmPlan(kernel, shape, static_cast<int>(dice.between(1, 3))),
               {.a = a.data(),
                .b = panels[0].data(),
                .out = out.data(),
                .epilogue = {.bias = bias.data()},
                .block_scales = panels[1].data<float>(),
                .block_zero_points = has_zero_points ? panels[2].data<float>() : nullptr});

      for (int64_t at = 0; at < rows * columns; ++at) {
        const int64_t i = at / columns, j = at % columns;
        expected[at] = bias[j];
        for (int64_t k = 0; k < depth; ++k) {
          const int64_t bit = (j * depth + k) * format.bits, block = (j * depth + k) / format.block_size;
          const int quantized = (b[bit / 8] >> bit % 8 & ((1 << format.bits) - 1)) - (1 << (format.bits - 1));
          const float value = format.codebook ? codebook[quantized + 8] : static_cast<float>(quantized);
          expected[at] +=
              a[i * depth + k] * (value - (has_zero_points ? zero_points[block] : 0)) * scales[block];
        }
      }
      ASSERT_EQ(out, expected) << "trial " << trial;
    }
  });
}

}  // namespace
}  // namespace lissom
