"""The model package API in the shape of the Python package's classes."""

import ctypes as c

from ort.abi import Handle, Size


def _texts(address, count):
    return [text.decode() for text in (c.c_char_p * count).from_address(address)] if count else []


class PackageOptions:
    def __init__(self, api, options):
        self.api = api
        self.handle = api.CreateModelPackageOptionsFromSessionOptions(api.env, options.handle, Handle)

    def __del__(self):
        self.api.ReleaseModelPackageOptions(self.handle)


class Selected:
    def __init__(self, api, handle):
        self.api, self.handle = api, handle

    def __del__(self):
        self.api.ReleaseModelPackageComponentContext(self.handle)

    def get_selected_variant_name(self):
        return self.api.ModelPackageComponent_GetSelectedVariantName(self.handle, c.c_char_p).decode()

    def get_selected_variant_folder_path(self):
        return self.api.ModelPackageComponent_GetSelectedVariantFolderPath(self.handle, c.c_char_p).decode()

    def answers(self, options, feeds, outputs):
        api = self.api
        session = api.further_CreateSession(api.env, self.handle, options and options.handle, Handle)
        arrays = [api.array(value).copy() for value in api.run(session, feeds, outputs)]
        api.ReleaseSession(session)
        return arrays


class PackageContext:
    handle = None

    def __init__(self, api, root):
        self.api = api
        self.handle = api.CreateModelPackageContext(root, Handle)

    def __del__(self):
        self.api.ReleaseModelPackageContext(self.handle)

    def get_schema_version(self):
        return self.api.ModelPackage_GetSchemaVersion(self.handle, c.c_int64)

    def get_component_count(self):
        return self.api.ModelPackage_GetComponentCount(self.handle, Size)

    def get_component_names(self):
        return _texts(*self.api.ModelPackage_GetComponentNames(self.handle, Handle, Size))

    def get_variant_count(self, component):
        return self.api.ModelPackage_GetVariantCount(self.handle, component, Size)

    def get_variant_names(self, component):
        return _texts(*self.api.ModelPackage_GetVariantNames(self.handle, component, Handle, Size))

    def get_variant_ep_name(self, component, variant):
        name = self.api.ModelPackage_GetVariantEpName(self.handle, component, variant, c.c_char_p)
        return name and name.decode()

    def resolve_string_ref(self, reference, folder=None, must_exist=False):
        resolve = self.api.ModelPackage_ResolveStringRef
        return resolve(self.handle, folder, reference, must_exist, c.c_char_p).decode()

    def select_component(self, component, options):
        return Selected(self.api, self.api.SelectComponent(self.handle, component, options.handle, Handle))
