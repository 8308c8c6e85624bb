// DequantizePacked. Each of GGUF's block formats is a function that gives element i of a block.

#include <bit>
#include <cmath>

#include "base/types/convert.h"
#include "base/types/element_traits.h"
#include "ops/core/binding.h"
#include "ops/weight_only/gguf_codebooks.h"

namespace lissom {
namespace {

/// The fields of a block, by their offsets in bytes.
struct Fields {
  /// `count` bits from bit `first` of the little-endian number at `at`.
  [[gnu::noinline]] int bits(int at, int first, int count) const {
    const uint8_t* start = bytes + at + first / 8;
    const int word = first % 8 + count > 8 ? start[0] | start[1] << 8 : start[0];
    return word >> first % 8 & ((1 << count) - 1);
  }

  /// Value i, where runs of `run` bytes give up their lowest `width` bits first, then the next, and so on.
  [[gnu::noinline]] int plane(int at, int i, int width, int run) const {
    const int planes = 8 / width;
    return bits(at + i / (run * planes) * run + i % run, i / run % planes * width, width);
  }

  int signed_byte(int at) const { return static_cast<int8_t>(bytes[at]); }
  float half(int at) const { return from_half(bits(at, 0, 16)); }

  [[gnu::noinline]] static float from_half(int stored) {
    const auto narrow = static_cast<uint16_t>(stored);
    float value = 0;
    convert(&value, ElementType::f32, &narrow, ElementType::f16, 1);
    return value;
  }

  const uint8_t* bytes;
};

float times(float scale, int stored) { return scale * static_cast<float>(stored); }

constexpr int8_t nonlinear_values[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                         1,    13,   25,  38,  53,  69,  89,  113};

/// Twice the value of an E2M1 number.
int doubled_fp4(int stored) {
  constexpr int8_t magnitudes[8] = {0, 1, 2, 3, 4, 6, 8, 12};
  return stored & 8 ? -magnitudes[stored & 7] : magnitudes[stored];
}

int five_bits(Fields b, int at, int i) { return b.plane(at + 4, i, 4, 16) | b.bits(at, i, 1) << 4; }

/// Q4_K and Q5_K have a 6-bit scale and a 6-bit minimum for each 32 elements.
float with_scale_and_minimum(Fields b, int i, int stored) {
  const int group = i / 32;
  const auto six_bits = [&](int which) {
    const int at = 4 + 4 * which + group % 4;
    return group < 4 ? b.bits(at, 0, 6) : b.bits(8 + group, 4 * which, 4) | b.bits(at, 6, 2) << 4;
  };
  return times(times(b.half(0), six_bits(0)), stored) - times(b.half(2), six_bits(1));
}

/// One of eight signs, of which seven are stored and the last makes their number even.
int sign_with_parity(int seven, int i) {
  return i % 8 < 7 ? seven >> i % 8 & 1 : std::popcount(static_cast<unsigned>(seven)) & 1;
}

/// `level` picks an odd multiple of the block's scale times `unit`.
float iq_value(Fields b, int level, float unit, int magnitude, int negative) {
  const float value = times(times(b.half(0), 2 * level + 1) * unit, magnitude);
  return negative ? -value : value;
}

float iq2_value(Fields b, int level, uint16_t entry, int i, int negative) {
  constexpr int8_t magnitudes[4] = {8, 25, 43};
  return iq_value(b, level, 0.125f, magnitudes[entry >> i % 8 * 2 & 3], negative);
}

float iq1_value(float scale, int level, int index, int i, int lowered) {
  constexpr float values[4] = {0, 1, -1};
  return times(scale, 2 * level + 1) *
         (values[iq1s_codebook[index] >> i % 8 * 2 & 3] + (lowered ? -0.125f : 0.125f));
}

float iq2_xxs(Fields b, int i) {
  const int group = 2 + i / 32 * 8, part = i / 8 % 4;
  return iq2_value(b, b.bits(group + 4, 28, 4), iq2xxs_codebook[b.bytes[group + part]], i,
                   sign_with_parity(b.bits(group + 4, 7 * part, 7), i));
}

float iq2_xs(Fields b, int i) {
  const int at = 2 + i / 8 * 2;
  return iq2_value(b, b.bits(66, i / 16 * 4, 4), iq2xs_codebook[b.bits(at, 0, 9)], i,
                   sign_with_parity(b.bits(at, 9, 7), i));
}

float iq2_s(Fields b, int i) {
  const int index = b.bytes[2 + i / 8] | b.bits(66, i / 8 * 2, 2) << 8;
  return iq2_value(b, b.bits(74, i / 16 * 4, 4), iq2s_codebook[index], i, b.bits(34, i, 1));
}

float iq3_xxs(Fields b, int i) {
  const int group = 66 + i / 32 * 4, step = iq3xxs_codebook[b.bytes[2 + i / 4]] >> i % 4 * 4 & 15;
  return iq_value(b, b.bits(group, 28, 4), 0.25f, step == 7 ? 62 : 8 * step + 4,
                  sign_with_parity(b.bits(group, i / 8 % 4 * 7, 7), i));
}

float iq3_s(Fields b, int i) {
  const int step = iq3s_codebook[b.bytes[2 + i / 4] | b.bits(66, i / 4, 1) << 8] >> i % 4 * 4 & 15;
  return iq_value(b, b.bits(106, i / 32 * 4, 4), 1, 2 * step + 1, b.bits(74, i, 1));
}

float iq1_s(Fields b, int i) {
  const int group = 34 + i / 32 * 2, index = b.bytes[2 + i / 8] | b.bits(group, i / 8 % 4 * 3, 3) << 8;
  return iq1_value(b.half(0), b.bits(group, 12, 3), index, i, b.bits(group, 15, 1));
}

float iq1_m(Fields b, int i) {
  int scale = 0;  // spread over the top bits of four words
  for (int word = 0; word < 4; ++word) scale |= b.bits(48 + 2 * word, 12, 4) << 4 * word;
  const int extra = b.bits(32, i / 8 * 4, 4);
  return iq1_value(Fields::from_half(scale), b.bits(48 + i / 64 * 2, i / 16 % 4 * 3, 3),
                   b.bytes[i / 8] | (extra & 7) << 8, i, extra & 8);
}

float iq4_xs(Fields b, int i) {
  const int level = b.bits(4, i / 32 * 4, 4) | b.bits(2, i / 32 * 2, 2) << 4;
  return times(times(b.half(0), level - 32), nonlinear_values[b.plane(8, i, 4, 16)]);
}

float q2_k(Fields b, int i) {
  return times(times(b.half(80), b.bits(i / 16, 0, 4)), b.plane(16, i, 2, 32)) -
         times(b.half(82), b.bits(i / 16, 4, 4));
}

float q3_k(Fields b, int i) {
  const int level = b.plane(96, i / 16, 4, 8) | b.plane(104, i / 16, 2, 4) << 4;
  return times(times(b.half(108), level - 32), (b.plane(32, i, 2, 32) | b.plane(0, i, 1, 32) << 2) - 4);
}

float q6_k(Fields b, int i) {
  const int stored = b.plane(0, i, 4, 64) | b.plane(128, i, 2, 32) << 4;
  return times(times(b.half(208), b.signed_byte(192 + i / 16)), stored - 32);
}

float q8_k(Fields b, int i) {
  const uint32_t scale = b.bits(0, 0, 16) | static_cast<uint32_t>(b.bits(2, 0, 16)) << 16;
  return times(std::bit_cast<float>(scale), b.signed_byte(4 + i));
}

/// A byte is a fraction in base 3, and runs of 32, 16 and 4 bytes give up its digits in turn.
float tq1_0(Fields b, int i) {
  const int start = i < 160 ? 0 : i < 240 ? 32 : 48, run = i < 160 ? 32 : i < 240 ? 16 : 4;
  int fraction = b.bytes[start + (i - 5 * start) % run];
  for (int digit = (i - 5 * start) / run; digit > 0; --digit) fraction = fraction * 3 & 255;
  return times(b.half(52), (fraction * 3 >> 8) - 1);
}

float mxfp4(Fields b, int i) {
  return times(std::ldexp(1.0f, b.bytes[0] - 128), doubled_fp4(b.plane(1, i, 4, 16)));
}

/// The scales are unsigned E4M3, whose NaN counts as 0.
float nvfp4(Fields b, int i) {
  const int stored = b.bytes[i / 16], exponent = stored >> 3 & 15;
  const int mantissa = stored == 127 ? 0 : (stored & 7) + (exponent ? 8 : 0);
  const float scale = std::ldexp(static_cast<float>(mantissa), (exponent ? exponent : 1) - 11);
  return times(scale, doubled_fp4(b.plane(4, i, 4, 8)));
}

struct Format {
  char name[8];
  int16_t elements;
  int16_t bytes;
  float (*element)(Fields, int);
};

constexpr Format formats[] = {
    {"q1_0", 128, 18, [](Fields b, int i) { return b.bits(2, i, 1) ? b.half(0) : -b.half(0); }},
    {"q2_0", 64, 18, [](Fields b, int i) { return times(b.half(0), b.bits(2, 2 * i, 2) - 1); }},
    {"q4_0", 32, 18, [](Fields b, int i) { return times(b.half(0), b.plane(2, i, 4, 16) - 8); }},
    {"q4_1", 32, 20, [](Fields b, int i) { return times(b.half(0), b.plane(4, i, 4, 16)) + b.half(2); }},
    {"q5_0", 32, 22, [](Fields b, int i) { return times(b.half(0), five_bits(b, 2, i) - 16); }},
    {"q5_1", 32, 24, [](Fields b, int i) { return times(b.half(0), five_bits(b, 4, i)) + b.half(2); }},
    {"q8_0", 32, 34, [](Fields b, int i) { return times(b.half(0), b.signed_byte(2 + i)); }},
    {"q8_1", 32, 36, [](Fields b, int i) { return times(b.half(0), b.signed_byte(4 + i)); }},
    {"q2_k", 256, 84, q2_k},
    {"q3_k", 256, 110, q3_k},
    {"q4_k", 256, 144, [](Fields b, int i) { return with_scale_and_minimum(b, i, b.plane(16, i, 4, 32)); }},
    {"q5_k", 256, 176,
     [](Fields b, int i) {
       return with_scale_and_minimum(b, i, b.plane(48, i, 4, 32) | b.plane(16, i, 1, 32) << 4);
     }},
    {"q6_k", 256, 210, q6_k},
    {"q8_k", 256, 292, q8_k},
    {"iq1_s", 256, 50, iq1_s},
    {"iq1_m", 256, 56, iq1_m},
    {"iq2_xxs", 256, 66, iq2_xxs},
    {"iq2_xs", 256, 74, iq2_xs},
    {"iq2_s", 256, 82, iq2_s},
    {"iq3_xxs", 256, 98, iq3_xxs},
    {"iq3_s", 256, 110, iq3_s},
    {"iq4_nl", 32, 18,
     [](Fields b, int i) { return times(b.half(0), nonlinear_values[b.plane(2, i, 4, 16)]); }},
    {"iq4_xs", 256, 136, iq4_xs},
    {"tq1_0", 256, 54, tq1_0},
    {"tq2_0", 256, 66, [](Fields b, int i) { return times(b.half(64), b.plane(0, i, 2, 32) - 1); }},
    {"mxfp4", 32, 17, mxfp4},
    {"nvfp4", 64, 36, nvfp4},
};

const Format& format_of(const Node& node) {
  constexpr std::string_view prefix = "gguf:";
  const std::string_view name = node.text("format");
  for (const Format& format : formats) {
    if (name.starts_with(prefix) && name.substr(prefix.size()) == format.name) return format;
  }
  fail(ErrorCode::invalid_argument, "the format '{}' is unknown", name);
}

void infer_packed(Inference& op) {
  const Format& format = format_of(op.node);
  const std::span<const int64_t> shape = op.node.integers("shape");
  const int64_t count = element_count(shape);
  check(!shape.empty() && shape.back() % format.elements == 0,
        "the shape {} does not end in whole blocks of {}", shape, format.elements);
  const Dim bytes = Dim(count / format.elements) * format.bytes;
  check(may_equal(op.dims(0), Dims{bytes}), "x must have the shape [{}], not {}", bytes, op.dims(0));
  const ElementType type = element_type_from(op.node.integer("output_dtype"));
  check(types::floats.contains(type), "output_dtype must be a floating-point type, not {}", type);
  op.set_type(0, type);
  op.set_dims(0, to_dims(shape));
}

void bind_packed(Binding& op) {
  const Operand y = op.output_as(0, ElementType::f32);
  op.step([&format = format_of(op.node), x = op.input(0).ref, count = y.size(), y = y.ref,
           threads = op.threads_for(8.0 * static_cast<double>(y.size()))](Run& run) {
    run.parallel_ranges(threads, count / format.elements, 1, [&](int64_t begin, int64_t end, int) {
      for (int64_t block = begin; block < end; ++block) {
        const Fields fields{run.data<uint8_t>(x) + block * format.bytes};
        float* target = run.data<float>(y) + block * format.elements;
        for (int i = 0; i < format.elements; ++i) target[i] = format.element(fields, i);
      }
    });
  });
}

}  // namespace

extern const Operator op_DequantizePacked = {
    .name = "DequantizePacked",
    .versions = "29",
    .inputs = "x:uint8",
    .outputs = "y:T",
    .types = "T=floats",
    .attributes = "format:string output_dtype:int=1 shape:ints",
    .infer = infer_packed,
    .bind = bind_packed,
    .traits = {.expands_weights = true},
};

}  // namespace lissom
