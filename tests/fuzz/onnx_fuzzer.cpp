#include "format/onnx/reader.h"
#include "format/onnx/writer.h"
#include "target.h"

namespace lissom::fuzz {

void read_onnx(std::string_view input) {
  succeeds([&] { write_onnx_bytes(read_onnx_bytes(bytes_of(input))); });
}

}  // namespace lissom::fuzz

LISSOM_FUZZ(read_onnx);
