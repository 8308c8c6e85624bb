#include "base/check.h"
#include "base/types/element_traits.h"
#include "format/ort/adapter.h"
#include "format/ort/flatbuffer.h"
#include "format/tensor_storage.h"
#include "lissom/extensions.h"

namespace lissom {

AdapterFile decode_adapter(std::span<const std::byte> bytes) {
  const std::string_view text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  check(text.size() >= 8 && text.substr(4, 4) == "TORT", "it is no LoRA adapter in ONNX Runtime's format");
  FlatBuffer buffer(bytes);
  const FlatTable adapter = buffer.root();
  check(adapter.number(adapter_slots::format_version, 4) == 1,
        "the adapter has format {}, and only 1 is known", adapter.number(adapter_slots::format_version, 4));

  NamedTensors tensors;
  const FlatList list = adapter.list(adapter_slots::parameters);
  for (size_t i = 0; i < list.size(); ++i) {
    const FlatTable parameter = list.table(i);
    const FlatList sizes = parameter.list(adapter_slots::parameter_dims, 8);
    check(sizes.size() <= max_stored_rank, "the adapter has a tensor of rank {}", sizes.size());
    Shape shape;
    for (size_t axis = 0; axis < sizes.size(); ++axis)
      shape.push_back(static_cast<int64_t>(sizes.number(axis)));
    const ElementType type =
        element_type_from(static_cast<int64_t>(parameter.number(adapter_slots::parameter_type, 4)));
    tensors.emplace_back(
        parameter.text(adapter_slots::parameter_name),
        constant_from_stored(type, shape, parameter.list(adapter_slots::parameter_data, 1).bytes(), nullptr)
            ->tensor);
  }
  return {static_cast<int32_t>(adapter.number(adapter_slots::adapter_version, 4)),
          static_cast<int32_t>(adapter.number(adapter_slots::model_version, 4)), std::move(tensors)};
}

NamedTensors read_adapter(std::span<const std::byte> bytes) { return decode_adapter(bytes).tensors; }

NamedTensors read_adapter(const std::string& path) { return read_adapter(MappedFile::open(path)->bytes()); }

}  // namespace lissom
