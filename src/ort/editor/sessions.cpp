// Sessions from drafts, and sessions whose model is edited before it is compiled.
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "format/graph_builder.h"
#include "format/known_opsets.h"
#include "format/onnx/reader.h"
#include "ort/core/config.h"
#include "ort/core/session.h"
#include "ort/editor/merge.h"
#include "ort/editor/slots.h"

namespace lissom::ort {

struct EditedModel {
  std::optional<NamedModel> model;  // until compiling takes its weights, whether or not it then succeeds
  OrtSessionOptions options;        // as they were when the session was created
};

namespace {

const OrtSessionOptions& or_default(const OrtSessionOptions* options) {
  static const auto& standard = *new OrtSessionOptions;
  return options ? *options : standard;
}

OrtSession* new_editor_session(NamedModel model, const OrtSessionOptions& options) {
  Session outline = Session::outline(build_model(model));
  return new OrtSession{.engine = std::move(outline),
                        .edited = std::make_shared<EditedModel>(EditedModel{std::move(model), options})};
}

NamedModel& model_in(EditedModel& edited) {
  if (!edited.model) fail(ErrorCode::fail, "an earlier attempt to finalize the session has failed");
  return *edited.model;
}

/// As in ONNX Runtime, the options that finalize a session decide only its providers.
void take_providers(OrtSessionOptions& options, const OrtSessionOptions& given) {
  options.providers = given.providers;
  options.policy = given.policy;
  options.selector = given.selector;
  options.selector_state = given.selector_state;
  for (const auto& [key, value] : given.config) {
    if (key.starts_with("ep.")) options.config.set(key.c_str(), value.c_str());
  }
}

}  // namespace

void CreateSessionFromModel(const OrtEnv*, const OrtModel* model, const OrtSessionOptions* options,
                            OrtSession** out) {
  *out = nullptr;
  *out = new OrtSession(create_session(model_of(*model), or_default(options)));
}

void CreateModelEditorSession(const OrtEnv*, const ORTCHAR_T* path, const OrtSessionOptions* options,
                              OrtSession** out) {
  *out = nullptr;
  const OrtSessionOptions& given = or_default(options);
  *out = new_editor_session(decode_onnx_file(utf8(path), with_entries_applied(given).engine), given);
}

void CreateModelEditorSessionFromArray(const OrtEnv*, const void* bytes, size_t size,
                                       const OrtSessionOptions* options, OrtSession** out) {
  *out = nullptr;
  const OrtSessionOptions& given = or_default(options);
  *out = new_editor_session(
      decode_onnx_bytes({static_cast<const std::byte*>(bytes), size}, with_entries_applied(given).engine),
      given);
}

// A domain that the model does not import has the version that a new node of it would get.
void SessionGetOpsetForDomain(const OrtSession* session, const char* domain, int* out) {
  const std::string_view name = canonical_domain(domain);
  std::optional<int> version = session->engine.opset(name);
  if (!version) version = newest_known_opset(name);
  if (!version) fail(ErrorCode::fail, "the model does not use the domain '{}'", domain);
  *out = *version;
}

void ApplyModelToModelEditorSession(OrtSession* session, OrtModel* additions) {
  if (!session->edited) {
    fail(static_cast<ErrorCode>(ORT_MODEL_LOADED),
         "only a session from CreateModelEditorSession can be edited, and only until it is finalized");
  }
  NamedModel& model = model_in(*session->edited);
  merge_draft(model, *additions);
  session->engine = Session::outline(build_model(model));
}

void FinalizeModelEditorSession(OrtSession* session, const OrtSessionOptions* options,
                                OrtPrepackedWeightsContainer*) {
  if (!session->edited) return;
  EditedModel& edited = *session->edited;
  Model model = build_model(model_in(edited));
  edited.model.reset();
  take_providers(edited.options, or_default(options));
  *session = create_session(std::move(model), edited.options);
}

}  // namespace lissom::ort
