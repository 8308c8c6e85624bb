// Writing the protobuf wire format, without copying large tensors.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/function.h"
#include "lissom/tensor.h"

namespace lissom {

/// One message. Each call appends a field.
class ProtoWriter {
 public:
  ProtoWriter();
  ProtoWriter(ProtoWriter&&) noexcept;
  ~ProtoWriter();

  void integer(uint32_t field, int64_t value);
  void real(uint32_t field, float value);
  void text(uint32_t field, std::string_view value);
  /// Refers to the tensor's memory.
  void bytes(uint32_t field, const Tensor& value);
  void message(uint32_t field, const ProtoWriter& value);

  uint64_t size() const;
  /// Visits the encoding, in pieces.
  void emit(FunctionRef<void(std::string_view)> sink) const;

 private:
  struct Reference {
    size_t position;  // in text_
    Tensor tensor;
  };

  void varint(uint64_t value);
  void delimit(uint32_t field, uint64_t length);

  std::string text_;
  std::vector<Reference> references_;
};

}  // namespace lissom
