// Each format is a function that gives eight elements of a block, as a scale and small integers.

#include "ops/weight_only/gguf_formats.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "ops/weight_only/gguf_codebooks.h"

namespace lissom {
namespace {

/// Eight small integers, one to a byte, with the first lowest.
using Codes = uint64_t;

constexpr Codes ones = 0x0101010101010101;

float from_half(unsigned stored) {
  const unsigned magnitude = stored & 0x7fff, rebias = magnitude < 0x7c00 ? 112 : 224;
  const float value = magnitude < 0x400 ? static_cast<float>(magnitude) * 0x1p-24f
                                        : std::bit_cast<float>((magnitude << 13) + (rebias << 23));
  return std::bit_cast<float>(std::bit_cast<uint32_t>(value) | (stored & 0x8000) << 16);
}

}  // namespace

/// Each element is scale * (code - zero) - minimum. The codes are signed.
struct GgufFormat::Eight {
  Codes codes;
  float scale;
  int zero = 0;
  float minimum = 0;
};

/// The fields of a block, by their offsets in bytes.
struct GgufFormat::Fields {
  /// `count` bits from bit `first` of the little-endian number at `at`.
  [[gnu::noinline]] unsigned bits(unsigned at, unsigned first, unsigned count) const {
    const uint8_t* start = bytes + at + first / 8;
    const unsigned word = first % 8 + count > 8 ? start[0] | start[1] << 8 : start[0];
    return word >> first % 8 & ((1U << count) - 1);
  }

  Codes codes(unsigned at) const {
    Codes word = 0;
    std::memcpy(&word, bytes + at, sizeof word);
    return std::endian::native == std::endian::big ? __builtin_bswap64(word) : word;
  }

  /// From value i on, where runs of `run` bytes give up their lowest `width` bits first, then the next.
  [[gnu::always_inline]] Codes plane(unsigned at, unsigned i, unsigned width, unsigned run) const {
    const unsigned planes = 8 / width;
    return codes(at + i / (run * planes) * run + i % run) >> i / run % planes * width &
           ones * ((1U << width) - 1);
  }

  [[gnu::noinline]] float half(unsigned at) const { return from_half(bytes[at] | bytes[at + 1] << 8); }

  const uint8_t* bytes;
};

namespace {

using Fields = GgufFormat::Fields;
using Eight = GgufFormat::Eight;

float times(float scale, unsigned stored, int zero = 0) {
  return scale * static_cast<float>(static_cast<int>(stored) - zero);
}

/// Eight neighbouring fields of up to 4 bits.
[[gnu::noinline]] Codes spread(Codes fields, unsigned width) {
  fields = (fields | fields << (32 - 4 * width)) & 0x0000000100000001 * ((Codes{1} << 4 * width) - 1);
  fields = (fields | fields << (16 - 2 * width)) & 0x0001000100010001 * ((Codes{1} << 2 * width) - 1);
  return (fields | fields << (8 - width)) & ones * ((Codes{1} << width) - 1);
}

[[gnu::noinline]] Codes looked_up(Codes indices, const int8_t* table) {
  Codes result = 0;
  for (int j = 0; j < 8; ++j, indices <<= 8)
    result = result << 8 | static_cast<uint8_t>(table[indices >> 56]);
  return result;
}

constexpr int8_t nonlinear_values[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};
/// Twice the values of the E2M1 numbers.
constexpr int8_t doubled_fp4[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

Codes five_bits(Fields b, unsigned at, unsigned i) {
  return b.plane(at + 4, i, 4, 16) | spread(b.bytes[at + i / 8], 1) << 4;
}

/// Q4_K and Q5_K have a 6-bit scale and a 6-bit minimum for each 32 elements.
Eight with_scale_and_minimum(Fields b, unsigned i, Codes codes) {
  const unsigned group = i / 32;
  const auto six_bits = [&](unsigned which) -> unsigned {
    const unsigned first = b.bytes[4 + 4 * which + group % 4];
    return group < 4 ? first & 63 : (b.bytes[8 + group] >> 4 * which & 15) | first >> 6 << 4;
  };
  return {codes, times(b.half(0), six_bits(0)), 0, times(b.half(2), six_bits(1))};
}

/// Eight signs, of which seven are stored and the last makes their number even.
unsigned signs_with_parity(unsigned seven) { return seven | (std::popcount(seven) & 1) << 7; }

/// `level` picks an odd multiple of the block's scale times `unit`. No magnitude is 0.
Eight iq_values(Fields b, unsigned level, float unit, Codes magnitudes, unsigned signs) {
  const Codes negative = spread(signs, 1);
  return {(magnitudes ^ negative * 255) + negative, times(b.half(0), 2 * level + 1) * unit};
}

Eight iq2_values(Fields b, unsigned level, uint16_t entry, unsigned signs) {
  static constexpr int8_t magnitudes[4] = {8, 25, 43};
  return iq_values(b, level, 0.125f, looked_up(spread(entry, 2), magnitudes), signs);
}

Eight iq1_values(float scale, unsigned level, unsigned index, bool lowered) {
  static constexpr int8_t eighths[4] = {0, 8, -8};
  return {looked_up(spread(iq1s_codebook[index], 2), eighths), times(scale, 2 * level + 1) * 0.125f,
          lowered ? 1 : -1};
}

Eight iq2_xxs(Fields b, unsigned i) {
  const unsigned group = 2 + i / 32 * 8, part = i / 8 % 4;
  return iq2_values(b, b.bits(group + 4, 28, 4), iq2xxs_codebook[b.bytes[group + part]],
                    signs_with_parity(b.bits(group + 4, 7 * part, 7)));
}

Eight iq2_xs(Fields b, unsigned i) {
  const unsigned at = 2 + i / 8 * 2;
  return iq2_values(b, b.bits(66, i / 16 * 4, 4), iq2xs_codebook[b.bits(at, 0, 9)],
                    signs_with_parity(b.bits(at, 9, 7)));
}

Eight iq2_s(Fields b, unsigned i) {
  const unsigned index = b.bytes[2 + i / 8] | b.bits(66, i / 8 * 2, 2) << 8;
  return iq2_values(b, b.bits(74, i / 16 * 4, 4), iq2s_codebook[index], b.bytes[34 + i / 8]);
}

Eight iq3_xxs(Fields b, unsigned i) {
  static constexpr int8_t magnitudes[8] = {4, 12, 20, 28, 36, 44, 52, 62};
  const unsigned group = 66 + i / 32 * 4;
  const auto entry = [&](unsigned j) -> Codes { return iq3xxs_codebook[b.bytes[2 + j]]; };
  return iq_values(b, b.bits(group, 28, 4), 0.25f,
                   looked_up(spread(entry(i / 4) | entry(i / 4 + 1) << 16, 4), magnitudes),
                   signs_with_parity(b.bits(group, i / 8 % 4 * 7, 7)));
}

Eight iq3_s(Fields b, unsigned i) {
  const auto entry = [&](unsigned j) -> Codes {
    return iq3s_codebook[b.bytes[2 + j] | b.bits(66, j, 1) << 8];
  };
  return iq_values(b, b.bits(106, i / 32 * 4, 4), 1,
                   2 * spread(entry(i / 4) | entry(i / 4 + 1) << 16, 4) + ones, b.bytes[74 + i / 8]);
}

Eight iq1_s(Fields b, unsigned i) {
  const unsigned group = 34 + i / 32 * 2, index = b.bytes[2 + i / 8] | b.bits(group, i / 8 % 4 * 3, 3) << 8;
  return iq1_values(b.half(0), b.bits(group, 12, 3), index, b.bits(group, 15, 1));
}

Eight iq1_m(Fields b, unsigned i) {
  unsigned scale = 0;  // spread over the top bits of four words
  for (unsigned word = 0; word < 4; ++word) scale |= b.bits(48 + 2 * word, 12, 4) << 4 * word;
  const unsigned extra = b.bits(32, i / 8 * 4, 4);
  return iq1_values(from_half(scale), b.bits(48 + i / 64 * 2, i / 16 % 4 * 3, 3),
                    b.bytes[i / 8] | (extra & 7) << 8, extra & 8);
}

Eight iq4_nl(Fields b, unsigned i) { return {looked_up(b.plane(2, i, 4, 16), nonlinear_values), b.half(0)}; }

Eight iq4_xs(Fields b, unsigned i) {
  const unsigned level = b.bits(4, i / 32 * 4, 4) | b.bits(2, i / 32 * 2, 2) << 4;
  return {looked_up(b.plane(8, i, 4, 16), nonlinear_values), times(b.half(0), level, 32)};
}

Eight q2_k(Fields b, unsigned i) {
  const unsigned levels = b.bytes[i / 16];
  return {b.plane(16, i, 2, 32), times(b.half(80), levels & 15), 0, times(b.half(82), levels >> 4)};
}

Eight q3_k(Fields b, unsigned i) {
  const unsigned group = i / 16;
  const unsigned level = b.bits(96 + group % 8, group / 8 * 4, 4) | b.bits(104 + group % 4, group / 4 * 2, 2)
                                                                        << 4;
  return {b.plane(32, i, 2, 32) | b.plane(0, i, 1, 32) << 2, times(b.half(108), level, 32), 4};
}

Eight q5_k(Fields b, unsigned i) {
  return with_scale_and_minimum(b, i, b.plane(48, i, 4, 32) | b.plane(16, i, 1, 32) << 4);
}

Eight q6_k(Fields b, unsigned i) {
  return {b.plane(0, i, 4, 64) | b.plane(128, i, 2, 32) << 4,
          times(b.half(208), b.bytes[192 + i / 16] ^ 128, 128), 32};
}

Eight q8_k(Fields b, unsigned i) {
  return {b.codes(4 + i), std::bit_cast<float>(static_cast<uint32_t>(b.codes(0)))};
}

/// A byte is a fraction in base 3, and runs of 32, 16 and 4 bytes give up its digits in turn.
Eight tq1_0(Fields b, unsigned i) {
  const unsigned start = i < 160 ? 0 : i < 240 ? 32 : 48, run = i < 160 ? 32 : i < 240 ? 16 : 4;
  Codes digits = 0;
  for (unsigned j = 8; j-- > 0;) {
    const unsigned place = i + j - 5 * start;
    unsigned fraction = b.bytes[start + place % run];
    for (unsigned digit = place / run; digit > 0; --digit) fraction = fraction * 3 & 255;
    digits = digits << 8 | fraction * 3 >> 8;
  }
  return {digits, b.half(52), 1};
}

Eight mxfp4(Fields b, unsigned i) {
  return {looked_up(b.plane(1, i, 4, 16), doubled_fp4), std::ldexp(1.0f, b.bytes[0] - 128)};
}

/// The scales are unsigned E4M3, whose NaN counts as 0.
Eight nvfp4(Fields b, unsigned i) {
  const int stored = b.bytes[i / 16], exponent = stored >> 3 & 15;
  const int mantissa = stored == 127 ? 0 : (stored & 7) + (exponent ? 8 : 0);
  return {looked_up(b.plane(4, i, 4, 8), doubled_fp4),
          std::ldexp(static_cast<float>(mantissa), (exponent ? exponent : 1) - 11)};
}

using FourReals = float __attribute__((vector_size(16)));

/// Four signed bytes, each of which is converted where it lies. The lower three are offset to be unsigned.
FourReals reals_of(int32_t codes) {
  using Integers = int32_t __attribute__((vector_size(16)));
  const Integers fields = Integers{0xff, 0xff00, 0xff0000, -0x1000000} & (codes ^ 0x808080);
  return __builtin_convertvector(fields, FourReals) * FourReals{1, 0x1p-8f, 0x1p-16f, 0x1p-24f} -
         FourReals{128, 128, 128, 0};
}

constexpr GgufFormat gguf_formats[] = {
    {"q1_0", 128, 18,
     [](Fields b, unsigned i) { return Eight{2 * spread(b.bytes[2 + i / 8], 1), b.half(0), 1}; }},
    {"q2_0", 64, 18,
     [](Fields b, unsigned i) { return Eight{spread(b.bits(2, 2 * i, 16), 2), b.half(0), 1}; }},
    {"q4_0", 32, 18, [](Fields b, unsigned i) { return Eight{b.plane(2, i, 4, 16), b.half(0), 8}; }},
    {"q4_1", 32, 20,
     [](Fields b, unsigned i) { return Eight{b.plane(4, i, 4, 16), b.half(0), 0, -b.half(2)}; }},
    {"q5_0", 32, 22, [](Fields b, unsigned i) { return Eight{five_bits(b, 2, i), b.half(0), 16}; }},
    {"q5_1", 32, 24,
     [](Fields b, unsigned i) { return Eight{five_bits(b, 4, i), b.half(0), 0, -b.half(2)}; }},
    {"q8_0", 32, 34, [](Fields b, unsigned i) { return Eight{b.codes(2 + i), b.half(0)}; }},
    {"q8_1", 32, 36, [](Fields b, unsigned i) { return Eight{b.codes(4 + i), b.half(0)}; }},
    {"q2_k", 256, 84, q2_k},
    {"q3_k", 256, 110, q3_k},
    {"q4_k", 256, 144,
     [](Fields b, unsigned i) { return with_scale_and_minimum(b, i, b.plane(16, i, 4, 32)); }},
    {"q5_k", 256, 176, q5_k},
    {"q6_k", 256, 210, q6_k},
    {"q8_k", 256, 292, q8_k},
    {"iq1_s", 256, 50, iq1_s},
    {"iq1_m", 256, 56, iq1_m},
    {"iq2_xxs", 256, 66, iq2_xxs},
    {"iq2_xs", 256, 74, iq2_xs},
    {"iq2_s", 256, 82, iq2_s},
    {"iq3_xxs", 256, 98, iq3_xxs},
    {"iq3_s", 256, 110, iq3_s},
    {"iq4_nl", 32, 18, iq4_nl},
    {"iq4_xs", 256, 136, iq4_xs},
    {"tq1_0", 256, 54, tq1_0},
    {"tq2_0", 256, 66, [](Fields b, unsigned i) { return Eight{b.plane(0, i, 2, 32), b.half(64), 1}; }},
    {"mxfp4", 32, 17, mxfp4},
    {"nvfp4", 64, 36, nvfp4},
};

}  // namespace

void GgufFormat::decode(float* target, const uint8_t* blocks, int64_t count) const {
  for (; count > 0; --count, blocks += bytes) {
    for (int first = 0; first < elements; first += 8) {
      const Eight part = eight({blocks}, first);
      const auto zero = static_cast<float>(part.zero);
      for (int shift = 0; shift < 64; shift += 32, target += 4) {
        const FourReals values =
            (reals_of(static_cast<int32_t>(part.codes >> shift)) - zero) * part.scale - part.minimum;
        std::memcpy(target, &values, sizeof values);
      }
    }
  }
}

const GgufFormat* find_gguf_format(std::string_view name) {
  for (const GgufFormat& format : gguf_formats) {
    if (name == format.name) return &format;
  }
  return nullptr;
}

}  // namespace lissom
