#include "npy.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "arguments.h"
#include "base/os/atomic_file.h"
#include "base/os/os.h"

namespace lissom::tool {
namespace {

using enum ElementType;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

constexpr std::string_view magic = "\x93NUMPY";
constexpr char native_order = std::endian::native == std::endian::little ? '<' : '>';

struct NpyType {
  ElementType type;
  std::string_view code;
};

constexpr NpyType npy_types[] = {{f16, "f2"}, {f32, "f4"}, {f64, "f8"}, {i8, "i1"},
                                 {i16, "i2"}, {i32, "i4"}, {i64, "i8"}, {u8, "u1"},
                                 {u16, "u2"}, {u32, "u4"}, {u64, "u8"}, {boolean, "b1"}};

/// The header's text between `before` and the next `after`.
std::string_view field(std::string_view header, std::string_view before, char after) {
  const size_t found = header.find(before);
  const size_t start = found + before.size();
  const size_t end = found == std::string_view::npos ? found : header.find(after, start);
  if (end == std::string_view::npos) refuse("its header is damaged, or describes no plain array");
  return header.substr(start, end - start);
}

std::string read_all(const std::string& path) {
  const File file(os::open_file(path, "rb"), std::fclose);
  if (!file) refuse(std::strerror(errno));
  std::string content;
  char block[1 << 14];
  while (const size_t size = std::fread(block, 1, sizeof block, file.get())) {
    content.append(block, size);
    if (!content.starts_with(magic)) break;
  }
  if (std::ferror(file.get())) refuse(std::strerror(errno));
  return content;
}

}  // namespace

Tensor parse_npy(std::string_view content) {
  if (content.size() < 12 || !content.starts_with(magic)) refuse("it is not a .npy file");
  const size_t start = content[6] == 1 ? 10 : 12;  // later versions have a longer length field
  size_t length = 0;
  for (size_t i = start; i-- > 8;) length = length << 8 | static_cast<uint8_t>(content[i]);
  if (length > content.size() - start) refuse("it is cut short");
  const std::string_view header = content.substr(start, length);
  const std::string_view data = content.substr(start + length);

  const std::string_view code = field(header, "'descr': '", '\'');
  const auto* row = std::ranges::find(npy_types, code.substr(code.empty() ? 0 : 1), &NpyType::code);
  if (row == std::end(npy_types)) refuse("its type " + std::string(code) + " is not a plain number");
  if (field(header, "'fortran_order': ", ',') != "False") refuse("it is in Fortran order");
  const Shape shape = parse_sizes(field(header, "'shape': (", ')'));
  const size_t element_size = size_of(row->type);
  if (byte_count(row->type, shape) > data.size()) refuse("it is cut short");

  Tensor tensor = Tensor::view(row->type, shape, data.data()).clone();
  const std::span bytes(static_cast<uint8_t*>(tensor.data()), tensor.byte_size());
  if (row->type == boolean) {
    for (uint8_t& byte : bytes) byte = byte != 0;
  } else if (code[0] != native_order) {
    for (size_t i = 0; i < bytes.size(); i += element_size)
      std::ranges::reverse(bytes.subspan(i, element_size));
  }
  return tensor;
}

Tensor read_npy(const std::string& path) {
  try {
    return parse_npy(read_all(path));
  } catch (const Error& error) {
    refuse("cannot read " + path + ": " + error.what());
  }
}

bool npy_holds(ElementType type) {
  return std::ranges::find(npy_types, type, &NpyType::type) != std::end(npy_types);
}

void write_npy(const std::string& path, const Tensor& tensor) {
  std::string header = std::string("{'descr': '") + native_order;
  header += std::ranges::find(npy_types, tensor.type(), &NpyType::type)->code;
  header += "', 'fortran_order': False, 'shape': (";
  for (const int64_t size : tensor.shape()) header += std::to_string(size) + ",";
  header += ")}";
  header.append(63 - (header.size() + 10) % 64, ' ').push_back('\n');
  std::string lead(magic);
  lead += {1, 0, static_cast<char>(header.size() & 0xff), static_cast<char>(header.size() >> 8)};
  lead += header;

  AtomicFile file(path);
  file.write(lead);
  file.write({static_cast<const char*>(tensor.data()), tensor.byte_size()});
  file.commit();
}

}  // namespace lissom::tool
