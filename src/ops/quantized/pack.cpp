// Pack and Unpack.

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/types/element_traits.h"
#include "ops/core/binding.h"

namespace lissom {
namespace {

using enum ElementType;

/// Groups of quantised values are the digits of numbers, which follow each other in a stream of bits.
struct Packing {
  Packing(const Node& node, ElementType storage) : word_bits(storage == u8 ? 8 : 32) {
    check(storage == u8 || storage == u32, "the words must be uint8 or uint32, not {}", storage);
    check(node.has("bits") != node.has("radix") && node.has("radix") == node.has("group_size"),
          "give either bits, or both radix and group_size");
    if (node.has("bits")) {
      const int64_t bits = node.integer("bits");
      check(bits >= 1 && bits <= 8, "bits must be from 1 to 8, not {}", bits);
      radix = int64_t{1} << bits;
    } else {
      radix = node.integer("radix");
      group = node.integer("group_size");
      check(radix >= 2 && radix <= 256, "radix must be from 2 to 256, not {}", radix);
      check(group >= 1, "group_size must be positive, not {}", group);
    }
    int64_t numbers = 1;
    for (int64_t i = 0; i < group; ++i, numbers *= radix)
      check(numbers <= INT64_MAX / radix, "a group of {} values in radix {} needs more than 63 bits", group,
            radix);
    group_bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(numbers - 1)));
  }

  Dim words_for(Dim values) const {
    if (!values.known()) return Dim::unknown();
    return ceil_div(checked_multiply(ceil_div(values.value(), group), group_bits), word_bits);
  }

  // Whatever their type in the tensor, words are held in 32 bits here.

  void pack_row(uint32_t* words, const uint8_t* values, int64_t count) const {
    std::fill_n(words, words_for(count).value(), 0);
    for (int64_t first = 0, at = 0; first < count; first += group) {
      uint64_t number = 0;
      for (int64_t i = std::min(first + group, count); i-- > first;) number = number * radix + values[i];
      for (int bit = 0; bit < group_bits; ++bit, ++at)
        words[at / word_bits] |= static_cast<uint32_t>(number >> bit & 1) << at % word_bits;
    }
  }

  void unpack_row(uint8_t* values, const uint32_t* words, int64_t count) const {
    for (int64_t first = 0, at = 0; first < count; first += group) {
      uint64_t number = 0;
      for (int bit = 0; bit < group_bits; ++bit, ++at)
        number |= uint64_t{words[at / word_bits] >> at % word_bits & 1} << bit;
      for (int64_t i = first; i < std::min(first + group, count); ++i, number /= radix)
        values[i] = static_cast<uint8_t>(number % radix);
    }
  }

  int word_bits;
  int64_t radix;
  int64_t group = 1;
  int group_bits;
};

size_t axis_of(const Inference& op) { return normalize_axis(op.node.integer("axis"), op.rank(0)); }

void infer_pack(Inference& op) {
  const ElementType storage = element_type_from(op.node.integer("output_type"));
  Dims result = op.dims(0);
  Dim& length = result[axis_of(op)];
  length = Packing(op.node, storage).words_for(length);
  op.set_type(0, storage);
  op.set_dims(0, std::move(result));
}

void infer_unpack(Inference& op) {
  const Packing packing(op.node, op.type(0));
  check(op.rank(1) == 0, "count must be a scalar, not of shape {}", op.dims(1));
  Dims result = op.dims(0);
  Dim& length = result[axis_of(op)];
  const std::optional<int64_t> count = op.read_integer(1);
  if (count) {
    check(*count >= 0, "count must not be negative, but is {}", *count);
    check(may_equal(length, packing.words_for(*count)), "{} values take {} words, not {}", *count,
          packing.words_for(*count), length);
  }
  length = count ? Dim(*count) : Dim::unknown();
  op.set_dims(0, std::move(result));
}

void bind_either(Binding& op) {
  const bool packs = op.node.type == "Pack";
  const size_t axis = axis_of(op);
  Shape order;
  for (size_t i = 0; i < op.rank(0); ++i) {
    if (i != axis) order.push_back(static_cast<int64_t>(i));
  }
  order.push_back(static_cast<int64_t>(axis));
  const Operand x = op.arranged(op.converted(op.strided_input(0), packs ? u8 : u32), order);
  const Operand y = op.output_as(0, packs ? u32 : u8, order);
  const Operand &values = packs ? x : y, &words = packs ? y : x;
  op.step([packs, packing = Packing(op.node, packs ? op.output_type(0) : op.type(0)),
           count = values.shape[axis], length = words.shape[axis], rows = y.size() / y.shape[axis],
           values = values.ref, words = words.ref](Run& run) {
    for (int64_t row = 0; row < rows; ++row) {
      uint8_t* row_values = run.data<uint8_t>(values) + row * count;
      uint32_t* row_words = run.data<uint32_t>(words) + row * length;
      packs ? packing.pack_row(row_words, row_values, count)
            : packing.unpack_row(row_values, row_words, count);
    }
  });
}

}  // namespace

extern const Operator op_Pack = {
    .name = "Pack",
    .versions = "29",
    .inputs = "X:T",
    .outputs = "Y:TStorage",
    .types = "T=uint8 TStorage=uint8|uint32",
    .attributes = "axis:int=-1 bits:int? group_size:int? output_type:int=2 radix:int?",
    .infer = infer_pack,
    .bind = bind_either,
};

extern const Operator op_Unpack = {
    .name = "Unpack",
    .versions = "29",
    .inputs = "X:TStorage count:int64",
    .outputs = "Y:T",
    .types = "T=uint8 TStorage=uint8|uint32",
    .attributes = "axis:int=-1 bits:int? group_size:int? radix:int?",
    .infer = infer_unpack,
    .bind = bind_either,
};

}  // namespace lissom
