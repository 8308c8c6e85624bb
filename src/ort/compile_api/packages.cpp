// The table OrtModelPackageApi.
#include <map>
#include <string>
#include <vector>

#include "ort/c_api/guard.h"
#include "ort/core/compiled/selection.h"
#include "ort/core/session.h"

struct OrtModelPackageOptions : lissom::ort::PreferredProvider {};

struct OrtModelPackageContext : lissom::ort::Package {
  explicit OrtModelPackageContext(const std::string& root) : Package(root) {
    for (const lissom::ort::PackageComponent& each : components) {
      component_names.push_back(each.name.c_str());
      std::vector<const char*>& names = variant_names[&each];
      for (const lissom::ort::PackageVariant& variant : each.variants) names.push_back(variant.name.c_str());
    }
  }

  std::vector<const char*> component_names;
  std::map<const lissom::ort::PackageComponent*, std::vector<const char*>> variant_names;
  mutable std::string last_resolved;
};

struct OrtModelPackageComponentContext : lissom::ort::Selection {
  using Selection::Selection;

  std::basic_string<ORTCHAR_T> folder = lissom::ort::native_path(variant.folder);
};

namespace lissom::ort {
// The main table has a CreateSession too.
namespace packages {
namespace {

using Context = OrtModelPackageContext;
using Selected = OrtModelPackageComponentContext;

void CreateModelPackageOptionsFromSessionOptions(const OrtEnv*, const OrtSessionOptions* session,
                                                 OrtModelPackageOptions** out) {
  *out = new OrtModelPackageOptions{preferred_provider(*session)};
}

void ReleaseModelPackageOptions(OrtModelPackageOptions* options) { delete options; }

void CreateModelPackageContext(const ORTCHAR_T* root, Context** out) { *out = new Context(utf8(root)); }

void ReleaseModelPackageContext(Context* package) { delete package; }

void ModelPackage_GetSchemaVersion(const Context* package, int64_t* out) { *out = package->schema_version; }

void ModelPackage_GetComponentCount(const Context* package, size_t* out) {
  *out = package->components.size();
}

void ModelPackage_GetComponentNames(const Context* package, const char* const** names, size_t* count) {
  *names = package->component_names.data();
  *count = package->component_names.size();
}

void ModelPackage_GetVariantCount(const Context* package, const char* component, size_t* out) {
  *out = package->component(component).variants.size();
}

void ModelPackage_GetVariantNames(const Context* package, const char* component, const char* const** names,
                                  size_t* count) {
  const std::vector<const char*>& listed = package->variant_names.at(&package->component(component));
  *names = listed.data();
  *count = listed.size();
}

void ModelPackage_GetVariantEpName(const Context* package, const char* component, const char* variant,
                                   const char** out) {
  const PackageVariant& found = package->component(component).variant(variant);
  *out = found.provider ? found.provider->c_str() : nullptr;
}

void ModelPackage_ResolveStringRef(const Context* package, const char* folder, const char* reference,
                                   int must_exist, const char** out) {
  package->last_resolved = package->resolve(reference, folder ? folder : "", must_exist != 0);
  *out = package->last_resolved.c_str();
}

void SelectComponent(const Context* package, const char* component, const OrtModelPackageOptions* options,
                     Selected** out) {
  *out = new Selected(package->component(component), *options);
}

void ReleaseModelPackageComponentContext(Selected* selected) { delete selected; }

void ModelPackageComponent_GetSelectedVariantName(const Selected* selected, const char** out) {
  *out = selected->variant.name.c_str();
}

void ModelPackageComponent_GetSelectedVariantFolderPath(const Selected* selected, const ORTCHAR_T** out) {
  *out = selected->folder.c_str();
}

void CreateSession(const OrtEnv*, Selected* selected, const OrtSessionOptions* options, OrtSession** out) {
  *out =
      new OrtSession(create_session(selected->model_path().c_str(), {}, selected->session_options(options)));
}

constinit PaddedTable<OrtModelPackageApi> package_table = {{
#define ORT_SLOT ORT_GUARDED_SLOT
#include "lissom/ort_package_api.def"
}};

}  // namespace
}  // namespace packages

const OrtModelPackageApi* GetModelPackageApi() { return packages::package_table.padded(); }

}  // namespace lissom::ort
