#include "ort/c_api/guard.h"
#include "ort/editor/slots.h"

namespace lissom::ort {
namespace {

constinit PaddedTable<OrtModelEditorApi> editor_table = {{
#define ORT_SLOT ORT_GUARDED_SLOT
#include "lissom/ort_editor_api.def"
}};

}  // namespace

const OrtModelEditorApi* GetModelEditorApi() { return editor_table.padded(); }

}  // namespace lissom::ort
