#include <gtest/gtest.h>

#include <cmath>
#include <functional>

#include "kernels/few_bit_product.h"
#include "kernels/integer_product.h"
#include "product_support.h"

namespace lissom {
namespace {

void for_each_way(const std::function<void(Isa, ByteDot)>& test) {
  for (const Isa isa : available_isas()) {
    for (int dot = 0; dot <= static_cast<int>(best_byte_dot(isa)); ++dot) {
      SCOPED_TRACE(testing::Message() << name_of(isa, static_cast<ByteDot>(dot)));
      test(isa, static_cast<ByteDot>(dot));
    }
  }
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

/// Codes within `reach` of the middle of their type's range, many of them at its ends.
std::vector<uint8_t> codes(Dice& dice, int64_t count, bool is_signed, int reach = 128) {
  std::vector<uint8_t> bytes(count);
  for (uint8_t& byte : bytes) {
    const int64_t value = dice.toss() ? dice.between(-reach, reach) : dice.one_of({-reach, reach});
    byte = static_cast<uint8_t>(std::min<int64_t>(value, 127) + (is_signed ? 0 : 128));
  }
  return bytes;
}

int value_of(uint8_t byte, bool is_signed) { return is_signed ? static_cast<int8_t>(byte) : byte; }

TEST(IntegerProduct, IsExactForAllShapesSignsAndZeros) {
  for_each_way([](Isa isa, ByteDot dot) {
    Dice dice;
    for (int trial = 0; trial < 300; ++trial) {
      const int64_t rows = trial % 50 ? dice.between(1, 40) : 300, depth = dice.between(0, 70);
      const int64_t columns = dice.between(1, 140);
      const bool a_signed = dice.toss(), b_signed = dice.toss(), transposed = dice.toss();
      const auto a = codes(dice, rows * depth, a_signed), a_zeros = codes(dice, rows, a_signed);
      // A few outliers among weights at the limits of 16-bit sums mix all kinds of steps in a panel.
      auto b = codes(dice, depth * columns, b_signed, static_cast<int>(dice.one_of({32, 33, 64, 65, 128})));
      for (int64_t i = depth ? dice.between(0, 20) : 0; i > 0; --i)
        b[dice.between(0, depth * columns - 1)] = static_cast<uint8_t>(dice.between(0, 255));
      const auto b_zeros = codes(dice, columns, b_signed, dice.toss() ? 0 : 128);
      const int64_t a_step = dice.toss(), b_step = dice.toss();
      const ByteMatrix matrix{b.data(), transposed ? 1 : columns, transposed ? depth : 1, b_signed};
      const IntegerUnit unit(isa, dot);
      const Memory packed(unit.packed_bytes(depth, columns));
      unit.pack(packed.data(), matrix, depth, columns);

      const IntegerProduct product(unit,
                                   {.grid = {1, 1, 1, rows},
                                    .depth = depth,
                                    .columns = columns,
                                    .a_steps = {0, 0, 0, depth},
                                    .out_stride = columns},
                                   static_cast<int>(dice.between(1, 3)));
      std::vector<int32_t> out(rows * columns), expected(out.size());
      const IntegerProductData data{
          .a = a.data(),
          .a_is_signed = a_signed,
          .row_zeros = {a_zeros.data(), a_step},
          .b = packed.data(),
          .finish = {.b_is_signed = b_signed, .column_zeros = {b_zeros.data(), b_step}},
          .out = out.data()};
      run_tasks(product, data);

      for (int64_t at = 0; at < rows * columns; ++at) {
        const int64_t i = at / columns, j = at % columns;
        for (int64_t k = 0; k < depth; ++k) {
          expected[at] += (value_of(a[i * depth + k], a_signed) - value_of(a_zeros[i * a_step], a_signed)) *
                          (value_of(b[k * matrix.row_stride + j * matrix.column_stride], b_signed) -
                           value_of(b_zeros[j * b_step], b_signed));
        }
      }
      ASSERT_EQ(out, expected) << "trial " << trial;
    }
  });
}

TEST(FewBitProduct, IsExactOnWholeNumbers) {
  for_each_way([](Isa isa, ByteDot dot) {
    Dice dice;
    for (int trial = 0; trial < 150; ++trial) {
      const FewBitFormat format{static_cast<int>(dice.one_of({2, 4, 8})), dice.one_of({16, 32, 128}),
                                dice.between(1, 3)};
      const int64_t rows = trial % 50 ? dice.between(1, 15) : 270, columns = dice.between(1, 140),
                    depth = format.depth();
      // Each block reaches 127, so rounding it to 8 bits changes nothing.
      std::vector<float> a(rows * depth), scales(columns * format.blocks);
      for (size_t i = 0; i < a.size(); ++i)
        a[i] = static_cast<float>(i % 16 < 3 ? dice.one_of({-127, 127}) : dice.between(-20, 20));
      for (float& scale : scales) scale = static_cast<float>(dice.one_of({-1, 1, 2}));
      const bool has_zeros = dice.toss();
      const std::vector<float> zeros = dice.whole_numbers(columns * format.blocks),
                               bias = dice.whole_numbers(columns);
      const auto b = codes(dice, 4 * columns * format.words(), false);
      const auto pack = [&](const void* source, int64_t length) {
        const Memory packed(packed_items_bytes(isa, columns, length));
        pack_items(isa, packed.data(), source, columns, length);
        return packed;
      };
      const Memory packed[] = {pack(b.data(), format.words()), pack(scales.data(), format.blocks),
                               pack(zeros.data(), format.blocks)};

      const FewBitProduct product(isa, dot, {format, rows, columns, dice.toss()},
                                  static_cast<int>(dice.between(1, 3)));
      std::vector<float> out(rows * columns), expected(out.size());
      const Memory rounded(product.rounded_bytes()), scratch(product.scratch_bytes());
      const FewBitData data{a.data(),
                            {packed[0].data<uint32_t>(), packed[1].data<float>(),
                             has_zeros ? packed[2].data<float>() : nullptr},
                            bias.data(),
                            out.data(),
                            rounded.data()};
      product.round(data, 0, product.rows_to_round());
      for (int64_t task = 0; task < product.task_count(); ++task) product.run(data, task, scratch.data());

      for (int64_t at = 0; at < rows * columns; ++at) {
        const int64_t i = at / columns, j = at % columns;
        expected[at] = bias[j];
        for (int64_t k = 0; k < depth; ++k) {
          const int64_t bit = (j * depth + k) * format.bits, block = (j * depth + k) / format.block_size;
          const int code = (b[bit / 8] >> bit % 8 & ((1 << format.bits) - 1)) - (1 << (format.bits - 1));
          expected[at] +=
              a[i * depth + k] * (static_cast<float>(code) - (has_zeros ? zeros[block] : 0)) * scales[block];
        }
      }
      ASSERT_EQ(out, expected) << "trial " << trial;
    }
  });
}

}  // namespace
}  // namespace lissom
