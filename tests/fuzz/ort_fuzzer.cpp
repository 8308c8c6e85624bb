#include "format/onnx/reader.h"
#include "format/onnx/writer.h"
#include "format/ort/reader.h"
#include "target.h"

namespace lissom::fuzz {

void read_ort(std::string_view input) {
  if (!is_ort_format(bytes_of(input))) return;
  succeeds([&] { write_onnx_bytes(read_onnx_bytes(bytes_of(input))); });
}

}  // namespace lissom::fuzz

LISSOM_FUZZ(read_ort);
