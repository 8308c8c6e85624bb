#include "slim/plain_text.h"

#include <bit>
#include <cstdint>

namespace lissom::slim {
namespace {

using namespace std::string_view_literals;

struct Encoding {
  size_t width = 1;  // of a code unit
  bool big_endian = false;
};

/// By the byte order mark, or else by the zeros around the first letter.
Encoding encoding_of(std::string_view bytes) {
  if (bytes.size() < 2) return {};
  if (bytes.starts_with("\0\0"sv)) return {4, true};
  if (bytes.starts_with("\xfe\xff") || bytes[0] == 0) return {2, true};
  if (bytes.starts_with("\xff\xfe") || bytes[1] == 0)
    return {bytes.substr(2).starts_with("\0\0"sv) ? 4U : 2U};
  return {};
}

uint32_t take_unit(std::string_view& bytes, Encoding encoding) {
  uint32_t unit = 0;
  for (size_t i = 0; i < encoding.width; ++i)
    unit = unit << 8 | static_cast<uint8_t>(bytes[encoding.big_endian ? i : encoding.width - 1 - i]);
  bytes.remove_prefix(encoding.width);
  return unit;
}

/// A byte that starts no UTF-8 sequence is read as Latin-1.
uint32_t take_utf8(std::string_view& bytes) {
  const auto first = static_cast<uint8_t>(take_unit(bytes, {}));
  const int ones = std::countl_one(first);
  if (ones < 2 || ones > 4 || std::ssize(bytes) < ones - 1) return first;
  uint32_t code = first & (0x7f >> ones);
  for (const unsigned char next : bytes.substr(0, ones - 1)) {
    if (next >> 6 != 2) return first;
    code = code << 6 | (next & 0x3f);
  }
  bytes.remove_prefix(ones - 1);
  return code;
}

/// 0 for a character that is dropped.
char plain_letter(uint32_t code) {
  constexpr std::u32string_view invisible = U"\x1a\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff";
  constexpr std::u32string_view blanks = U"\t\v\f\u00a0\u2002\u2003\u2007\u2009\u202f\u3000";
  constexpr std::u32string_view line_ends = U"\r\n\u2028\u2029";
  constexpr std::u32string_view quotes = U"\u201c\u201d\u201e";
  const auto among = [&](std::u32string_view set) { return set.find(code) != std::u32string_view::npos; };
  if (among(invisible)) return 0;
  if (among(blanks)) return ' ';
  if (among(line_ends)) return '\n';
  if (among(quotes)) return '"';
  return code >= ' ' && code <= '~' ? static_cast<char>(code) : '?';
}

}  // namespace

std::string plain_text(std::string_view bytes) {
  const Encoding encoding = encoding_of(bytes);
  std::string text;
  for (uint32_t previous = 0; bytes.size() >= encoding.width;) {
    const uint32_t code = encoding.width == 1 ? take_utf8(bytes) : take_unit(bytes, encoding);
    const char letter = plain_letter(code);
    if (letter && !(previous == '\r' && code == '\n')) text += letter;
    previous = code;
  }
  return text;
}

}  // namespace lissom::slim
