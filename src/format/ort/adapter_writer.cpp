#include <vector>

#include "base/check.h"
#include "base/os/atomic_file.h"
#include "format/ort/adapter.h"
#include "format/ort/flat_writer.h"
#include "format/tensor_storage.h"

namespace lissom {

void save_adapter(const AdapterFile& adapter, const std::string& path) {
  FlatWriter out;
  std::vector<FlatRef> listed;
  for (const auto& [name, tensor] : adapter.tensors) {
    check(tensor.type() != ElementType::string, "an adapter cannot hold strings, as '{}' does", name);
    listed.push_back(out.table({{adapter_slots::parameter_name, out.text(name)},
                                {adapter_slots::parameter_dims, out.numbers<int64_t>(tensor.shape())},
                                {adapter_slots::parameter_type, static_cast<uint64_t>(tensor.type()), 4},
                                {adapter_slots::parameter_data, out.bytes(stored_form(tensor))}}));
  }
  const FlatRef root =
      out.table({{adapter_slots::format_version, 1, 4},
                 {adapter_slots::adapter_version, static_cast<uint32_t>(adapter.adapter_version), 4},
                 {adapter_slots::model_version, static_cast<uint32_t>(adapter.model_version), 4},
                 {adapter_slots::parameters, out.list(listed)}});
  AtomicFile file(path);
  out.finish(root, "TORT", [&](std::string_view piece) { file.write(piece); });
  file.commit();
}

}  // namespace lissom
