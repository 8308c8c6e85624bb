// The groups of slots that a slim build leaves out unless they are asked for.
#pragma once

#include <algorithm>
#include <string_view>

#if defined(LISSOM_SLIM)
#include "selected/requested_features.h"
#endif

namespace lissom::ort {

enum class SlotGroup { core, custom_operators, adapters, model_editor, compile_api, sparse_tensors };

/// As in src/slim/features.def.
consteval const char* feature_of(SlotGroup group) {
  switch (group) {
    case SlotGroup::adapters: return "adapters";
    case SlotGroup::model_editor: return "model-editor";
    case SlotGroup::compile_api: return "compile-api";
    case SlotGroup::sparse_tensors: return "sparse-tensors";
    default: return "custom-operators";
  }
}

consteval bool is_built([[maybe_unused]] const char* feature) {
#if defined(LISSOM_SLIM)
  return requested::has(feature);
#else
  return true;
#endif
}

consteval bool is_built(SlotGroup group) { return group == SlotGroup::core || is_built(feature_of(group)); }

consteval SlotGroup group_of(std::string_view slot) {
  // With UBSan, GCC takes string_view::find on a template's argument for no constant expression.
  const auto has = [&](std::string_view part) {
    return std::search(slot.begin(), slot.end(), part.begin(), part.end()) != slot.end();
  };
  if (has("Lora")) return SlotGroup::adapters;
  if (has("ModelEditor") || slot == "ReleaseModel") return SlotGroup::model_editor;
  // The editor shares these with plug-ins, and its attributes with custom operators too.
  const bool graph_object =
      has("GetValueInfo") || slot == "ReleaseValueInfo" || slot == "ReleaseNode" || slot == "ReleaseGraph";
  if (graph_object) return LISSOM_PROVIDERS ? SlotGroup::core : SlotGroup::model_editor;
  if ((slot == "CreateOpAttr" || slot == "ReleaseOpAttr") && is_built(SlotGroup::model_editor))
    return SlotGroup::model_editor;
  if (has("CompileApi") || has("Compatibility") || has("EpContext") || has("Weightless") ||
      has("ExternalInitializerInfo") || has("ModelPackage") || has("Experimental"))
    return SlotGroup::compile_api;
  if ((has("SparseTensor") && slot != "IsSparseTensor") || (slot.starts_with("Use") && has("Indices")))
    return SlotGroup::sparse_tensors;
  const bool single_operator = slot == "CreateOp" || slot == "InvokeOp" || slot == "ReleaseOp";
  if (single_operator || has("CustomOp") || has("Kernel") || has("OpAttr") || has("ShapeInfer"))
    return SlotGroup::custom_operators;
  return SlotGroup::core;
}

}  // namespace lissom::ort
