#include "format/json.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <utility>

#include "base/check.h"

namespace lissom {
namespace {

constexpr int max_depth = 128;

void append_utf8(std::string& text, uint32_t code) {
  constexpr uint32_t leads[] = {0, 0xc0, 0xe0, 0xf0};
  const int followers = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  text += static_cast<char>(leads[followers] | code >> 6 * followers);
  for (int i = followers; i-- > 0;) text += static_cast<char>(0x80 | (code >> 6 * i & 0x3f));
}

class JsonParser {
 public:
  explicit JsonParser(std::string_view document) : size_(document.size()), rest_(document) {}

  Json document() {
    take("\xef\xbb\xbf");  // a byte order mark
    Json whole = value(0);
    skip_spaces();
    expect(rest_.empty(), "the end");
    return whole;
  }

 private:
  Json value(int depth) {
    expect(depth < max_depth, "less nesting");
    if (take_sign("\"")) return {.kind = Json::Kind::text, .text = text()};
    if (take("[")) return collection(Json::Kind::list, "]", depth);
    if (take("{")) return collection(Json::Kind::object, "}", depth);
    for (const char* word : {"true", "false", "null"}) {
      if (take(word)) return {.text = word};
    }
    const std::string_view start = rest_;
    take("-");
    if (!take("0")) digits("a value");
    if (take(".")) digits("digits");
    if (take("e") || take("E")) {
      if (!take("+")) take("-");
      digits("digits");
    }
    return {.kind = Json::Kind::number, .text = std::string(start.substr(0, start.size() - rest_.size()))};
  }

  Json collection(Json::Kind kind, std::string_view end, int depth) {
    Json made = {.kind = kind};
    if (take_sign(end)) return made;
    do {
      std::string key;
      if (kind == Json::Kind::object) {
        expect(take_sign("\""), "a key");
        key = text();
        expect(take_sign(":"), "a colon");
      }
      const auto earlier =
          kind == Json::Kind::object ? std::ranges::find(made.items, key, &Json::key) : made.items.end();
      Json& item = earlier == made.items.end() ? made.items.emplace_back() : *earlier;
      item = value(depth + 1);
      item.key = std::move(key);
    } while (take_sign(","));
    expect(take(end), "a comma or a closing bracket");
    return made;
  }

  /// After the opening quote.
  std::string text() {
    constexpr std::string_view escapes = "\"\\/bfnrt", meanings = "\"\\/\b\f\n\r\t";
    std::string contents;
    while (!take("\"")) {
      if (take("\\u")) {
        append_utf8(contents, code_point());
        continue;
      }
      const bool is_escape = take("\\");
      expect(!rest_.empty() && static_cast<uint8_t>(rest_[0]) >= ' ', "a closing quote");
      expect(!is_escape || escapes.find(rest_[0]) != escapes.npos, "an escape");
      contents += is_escape ? meanings[escapes.find(rest_[0])] : rest_[0];
      rest_.remove_prefix(1);
    }
    return contents;
  }

  uint32_t code_point() {
    constexpr uint32_t high = 0xd800, low = 0xdc00, span = 0x400;
    const uint32_t first = code_unit();
    if (first - high >= 2 * span) return first;
    const uint32_t second = first < low && take("\\u") ? code_unit() : 0;
    expect(second - low < span, "a surrogate pair");
    return 0x10000 + (first - high) * span + (second - low);
  }

  uint32_t code_unit() {
    uint32_t unit = 0;
    const char* start = rest_.data();
    expect(rest_.size() >= 4 && std::from_chars(start, start + 4, unit, 16).ptr == start + 4,
           "four hexadecimal digits");
    rest_.remove_prefix(4);
    return unit;
  }

  void digits(const char* wanted) { expect(skip("0123456789") > 0, wanted); }
  void skip_spaces() { skip(" \t\r\n"); }

  size_t skip(std::string_view characters) {
    const size_t count = std::min(rest_.find_first_not_of(characters), rest_.size());
    rest_.remove_prefix(count);
    return count;
  }

  bool take(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  bool take_sign(std::string_view sign) {
    skip_spaces();
    return take(sign);
  }

  void expect(bool is_there, const char* wanted) const {
    check(is_there, "it is no valid JSON: expected {} at byte {}", wanted, size_ - rest_.size());
  }

  size_t size_;
  std::string_view rest_;
};

}  // namespace

Json Json::parse(std::string_view document) { return JsonParser(document).document(); }

const Json* Json::find(std::string_view name) const {
  const auto found = std::ranges::find(items, name, &Json::key);
  return kind == Kind::object && found != items.end() ? &*found : nullptr;
}

}  // namespace lissom
