#include "ort/core/session.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "base/check.h"
#include "base/function.h"
#include "ort/core/config.h"

void OrtSession::synchronize() const {
  if (providers) lissom::synchronize(*providers);
}

void OrtSession::set_dynamic_options(const lissom::NamedTexts& options) const {
  if (providers) lissom::set_dynamic_options(*providers, options);
}

namespace lissom {
namespace ort {

void check_not_cancelled(const OrtSessionOptions& options) {
  if (!__atomic_load_n(&options.load_cancelled, __ATOMIC_RELAXED)) return;
  fail(static_cast<ErrorCode>(ORT_MODEL_LOAD_CANCELED), "loading was cancelled");
}

namespace {

/// `path` is null for a model from memory.
OrtSession load_session(const char* path, const OrtSessionOptions& options,
                        FunctionRef<Session(const Options&)> load) {
  const OrtSessionOptions applied = completed(options);
  check_not_cancelled(options);
  Session session = load(applied.engine);
  check_not_cancelled(options);
  session_logger(applied).log(ORT_LOGGING_LEVEL_INFO,
                              format_text("loaded {}", path ? path : "a model from memory").c_str());
  return {std::move(session), applied.shares_allocators, applied.engine.providers};
}

}  // namespace

OrtLogger session_logger(const OrtSessionOptions& options) {
  OrtLogger logger = environment_defaults().logger;
  if (options.log_level != -1) logger.level = logging_level(options.log_level);
  if (!options.log_id.empty()) logger.id = options.log_id;
  if (options.log_function) {
    logger.function = options.log_function;
    logger.state = options.log_state;
  }
  return logger;
}

OrtSessionOptions completed(const OrtSessionOptions& options) {
  OrtSessionOptions applied = with_entries_applied(options);
  const OrtLogger logger = session_logger(applied);
  Options& engine = applied.engine;
  engine.threads = std::max(applied.own_threads ? engine.threads : environment_defaults().threads, 0);
  if (applied.shares_allocators) engine.allocator = environment_defaults().allocator;
  engine.providers = providers_for(applied, logger);
  refuse_entries(applied, engine.providers != nullptr);
  if (applied.operators_in_domains) engine.custom_operators = {applied.operators_in_domains(applied, logger)};
  if (!engine.on_warning || !logger.shows(ORT_LOGGING_LEVEL_WARNING)) {
    engine.on_warning = [logger](std::string_view text) {
      logger.log(ORT_LOGGING_LEVEL_WARNING, std::string(text).c_str());
    };
  }
  return applied;
}

OrtSession create_session(const char* path, std::span<const std::byte> bytes,
                          const OrtSessionOptions& options) {
  return load_session(path, options, [&](const Options& engine) {
    return path ? Session(path, engine) : Session(bytes, engine);
  });
}

OrtSession create_session(Model&& model, const OrtSessionOptions& options) {
  return load_session(nullptr, options,
                      [&](const Options& engine) { return Session(std::move(model), engine); });
}

}  // namespace ort

std::shared_ptr<const Providers> choose_providers(const ProviderChoice& choice) {
  OrtSessionOptions options;
  options.providers = choice.providers;
  for (const auto& [key, value] : choice.config) ort::add_entry(options.config, key.c_str(), value.c_str());
  return ort::providers_for(ort::with_entries_applied(options),
                            {.level = ort::logging_level(choice.log_severity)});
}

}  // namespace lissom
