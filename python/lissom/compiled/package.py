"""Making and editing model packages. Loading one is in selection.py."""

import json as json_text
import os
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from lissom.compiled import package_files as files
from lissom.compiled.package_files import Body
from lissom.enums import NamedInt

_Path = str | os.PathLike[str]
_STAGING_GRACE_SECONDS = 60


class ModelPackageWriteMode(NamedInt):
    """DENSE moves all components into the manifest."""

    PRESERVE = 0
    DENSE = 1


@dataclass
class _Component:
    body: Body
    reference: str | None = None
    """The manifest's path to it, unless it is inline."""
    file: Path | None = None


class ModelPackage:
    """A package's manifest and components. Only commit() and prune() change files."""

    def __init__(self) -> None:
        self._root: Path | None = None
        self._fields: Body | None = {"schema_version": "1.0", "layout": "portable", "components": {}}
        self._components: dict[str, _Component] = {}
        self._assets: dict[str, Path] = {}
        self._unused_folders: set[Path] = set()
        self._allows_external_paths, self._follows_links, self._is_strict = False, True, True

    @classmethod
    def open(
        cls,
        package_root: _Path,
        allow_external_paths: bool = False,
        follow_symlinks: bool = True,
        strict_unknown_fields: bool = True,
    ) -> Self:
        package = cls()
        package._root = Path(package_root).resolve()
        package._allows_external_paths, package._follows_links = allow_external_paths, follow_symlinks
        path = package._root / "manifest.json"
        package._fields = manifest = files.parse_object(path.read_bytes(), path)
        package._is_strict = strict_unknown_fields and package._minor_version() == 0
        required = "schema_version", "components"
        files.check_fields(manifest, files.MANIFEST_FIELDS, required, package._is_strict, "the manifest")
        _check_layout(manifest.get("layout", "portable"))
        package._find_assets()
        for name, listed in manifest["components"].items():
            is_external = isinstance(listed, str)
            package._put(name, package._external(listed, True) if is_external else _Component(listed))
        return package

    @staticmethod
    def compute_directory_hash(source_dir: _Path) -> str:
        return files.directory_hash(Path(source_dir))

    def close(self) -> None:
        self._fields = None

    def __enter__(self) -> Self:
        self._manifest()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def set_metadata(
        self, name: str | None = None, version: str | None = None, description: str | None = None
    ) -> None:
        """None keeps a field, and an empty text removes it."""
        manifest = self._manifest()
        for key, value in (
            ("package_name", name),
            ("package_version", version),
            ("description", description),
        ):
            if value:
                manifest[key] = value
            elif value is not None:
                manifest.pop(key, None)

    def set_layout(self, layout: str) -> None:
        """The paths of a "portable" package stay inside it. Those of an "installed" one need not."""
        _check_layout(layout)
        self._manifest()["layout"] = layout

    def set_component_inline(self, name: str, component_json: str) -> None:
        self._put(name, _Component(files.parse_object(component_json, f"the component '{name}'")))

    def set_component_external(self, name: str, path: str) -> None:
        """Reads the component from that file, or from component.json in that folder, if it exists."""
        if not self._root:
            raise RuntimeError("the package has no folder yet: commit it to one first")
        self._put(name, self._external(path, False))

    def remove_component(self, name: str) -> None:
        self._manifest()
        if name in self._components:
            self._unused_folders |= self._folders_of(self._components.pop(name))

    def set_variant(self, component_name: str, variant_name: str, variant_json: str) -> None:
        component = self._component(component_name)
        variant = files.parse_object(variant_json, f"the variant '{variant_name}'")
        self._check_variant(component, variant_name, variant)
        self._unused_folders |= self._folders_of(component)
        component.body["variants"][variant_name] = variant

    def remove_variant(self, component_name: str, variant_name: str) -> None:
        self._manifest()
        if component := self._components.get(component_name):
            self._unused_folders |= self._folders_of(component)
            component.body["variants"].pop(variant_name, None)

    def set_variant_executor_info_inline(
        self, component_name: str, variant_name: str, namespace_key: str, info_json: str
    ) -> None:
        """The key "ort" is for the model file and the options of a session."""
        info = files.parse_object(info_json, f"the executor's information '{namespace_key}'")
        self._variant(component_name, variant_name).setdefault("executor_info", {})[namespace_key] = info

    def set_variant_executor_info_external(
        self, component_name: str, variant_name: str, namespace_key: str, path: str
    ) -> None:
        self._variant(component_name, variant_name).setdefault("executor_info", {})[namespace_key] = path

    def remove_variant_executor_info(
        self, component_name: str, variant_name: str, namespace_key: str
    ) -> None:
        variant = self._variant(component_name, variant_name)
        variant.get("executor_info", {}).pop(namespace_key, None)
        if not variant.get("executor_info"):
            variant.pop("executor_info", None)

    def set_additional_metadata_json(
        self,
        scope: str,
        component_name: str | None = None,
        variant_name: str | None = None,
        json: str | None = None,
    ) -> None:
        """The scope is "manifest", "component" or "variant". Without JSON, the metadata is removed."""
        match scope, component_name, variant_name:
            case "manifest", None, None:
                body = self._manifest()
            case "component", str(component), None:
                body = self._component(component).body
            case "variant", str(component), str(variant):
                body = self._variant(component, variant)
            case _:
                raise ValueError("the scope is 'manifest', 'component' with its name, or 'variant' with both")
        if json is None:
            body.pop("additional_metadata", None)
        else:
            body["additional_metadata"] = json_text.loads(json)

    def add_shared_asset(
        self, source_dir: _Path, expected_uri: str | None = None, copy_in: bool = True
    ) -> str:
        """Returns the folder's URI. It is copied by commit(), or without `copy_in` only referred to."""
        manifest, source = self._manifest(), Path(source_dir).resolve()
        if not copy_in and self._is_portable():
            raise RuntimeError(
                "a portable package must hold its assets: set copy_in, or the layout 'installed'"
            )
        uri = files.directory_hash(source)
        if expected_uri not in (None, uri):
            raise RuntimeError(f"'{source}' has the hash {uri}, not {expected_uri}")
        self.remove_shared_asset(uri)
        self._assets[uri] = source
        if not copy_in:
            manifest.setdefault("shared_assets", {})[uri] = str(source)
        return uri

    def remove_shared_asset(self, uri: str) -> None:
        """The package's own copy is deleted by the next prune()."""
        self._manifest().get("shared_assets", {}).pop(uri, None)
        if self._assets.pop(uri, None) and self._root:
            self._unused_folders.add(self._root / files.asset_folder_name(uri))

    def get_info(self) -> dict[str, Any]:
        manifest = self._manifest()
        components = [
            {
                "name": name,
                "additional_metadata_json": _metadata_of(component.body),
                "variants": [self._describe(component, *each) for each in component.body["variants"].items()],
            }
            for name, component in self._components.items()
        ]
        return {
            "schema_version_major": 1,
            "schema_version_minor": self._minor_version(),
            **{key: manifest.get(key) for key in ("package_name", "package_version", "description")},
            "layout": manifest.get("layout", "portable"),
            "additional_metadata_json": _metadata_of(manifest),
            "components": components,
            "shared_assets": [{"uri": uri, "resolved_path": str(path)} for uri, path in self._assets.items()],
        }

    def get_component_json(self, component_name: str) -> str:
        return files.compact(self._component(component_name).body)

    def get_variant_json(self, component_name: str, variant_name: str) -> str:
        return files.compact(self._variant(component_name, variant_name))

    def resolve_asset_uri(self, uri: str) -> str:
        self._manifest()
        if uri not in self._assets:
            raise FileNotFoundError(f"the package has no shared asset '{uri}'")
        return str(self._assets[uri])

    def resolve_string_ref(
        self, string_ref: str, base_dir: _Path | None = None, must_exist: bool = False
    ) -> str:
        """The absolute path for a relative one, or for "sha256:DIGEST/PATH" in a shared asset."""
        return str(self._resolve(string_ref, Path(base_dir) if base_dir else None, must_exist))

    def commit(
        self, dest_root: _Path | None = None, mode: ModelPackageWriteMode = ModelPackageWriteMode.PRESERVE
    ) -> None:
        """Writes in place, or to an empty folder, which then is the package's. The manifest comes last."""
        manifest, root = self._manifest(), Path(dest_root).resolve() if dest_root else self._root
        if not root:
            raise RuntimeError("the package has no folder yet: give dest_root")
        if dest_root and root.exists() and any(root.iterdir()):
            raise RuntimeError(f"'{root}' is not empty")
        if mode == ModelPackageWriteMode.DENSE:
            self._inline_components()
        if dest_root:
            self._move_to(root)
        for uri, source in self._assets.items():
            if uri not in manifest.get("shared_assets", {}):
                self._assets[uri] = target = root / files.asset_folder_name(uri)
                if not target.exists():
                    files.copy_asset(uri, source, target)
        for component in self._components.values():
            if component.file:
                files.write_object(component.file, component.body)
        listed = {name: each.reference or each.body for name, each in self._components.items()}
        files.write_object(root / "manifest.json", manifest | {"components": listed})

    def prune(self) -> None:
        """Deletes the folders of what has been removed or replaced, and what failed commits have left."""
        self._manifest()
        if not self._root:
            return
        left_behind = (self._root / "shared_assets").glob(f"*{files.STAGING_MARK}*")
        stale = {path for path in left_behind if time.time() - path.stat().st_mtime > _STAGING_GRACE_SECONDS}
        used = set(self._assets.values()).union(*map(self._folders_of, self._components.values()))
        used.discard(self._root)
        for folder in sorted(self._unused_folders | stale):
            is_needed = any(each.is_relative_to(folder) for each in used)
            if self._root in folder.resolve().parents and folder.is_dir() and not is_needed:
                shutil.rmtree(folder)
        self._unused_folders.clear()

    def _manifest(self) -> Body:
        if self._fields is None:
            raise ValueError("the model package is closed")
        return self._fields

    def _minor_version(self) -> int:
        """Later minor versions only add fields."""
        version = self._manifest().get("schema_version")
        if not (found := re.fullmatch(r"1(?:\.(\d+))?", str(version))):
            raise ValueError(f"the package's schema_version is {version!r}, and Lissom reads 1.x")
        return int(found[1] or 0)

    def _is_portable(self) -> bool:
        return self._manifest().get("layout") != "installed"

    def _component(self, name: str) -> _Component:
        self._manifest()
        if name not in self._components:
            raise FileNotFoundError(f"the package has no component '{name}'")
        return self._components[name]

    def _variant(self, component_name: str, name: str) -> Body:
        variants: dict[str, Body] = self._component(component_name).body["variants"]
        if name not in variants:
            raise FileNotFoundError(f"the component '{component_name}' has no variant '{name}'")
        return variants[name]

    def _resolve(self, reference: str, folder: Path | None, must_exist: bool) -> Path:
        if not reference:
            raise ValueError("a path is empty")
        if reference.startswith("sha256:"):
            uri, _, inner = reference.partition("/")
            asset = Path(self.resolve_asset_uri(uri))
            path = files.resolve_within(asset, asset, inner, self._follows_links)
        else:
            root = self._root or (folder or Path.cwd()).resolve()
            bound = root if self._is_portable() and not self._allows_external_paths else None
            path = files.resolve_within(bound, folder or root, reference, self._follows_links)
        if must_exist and not path.exists():
            raise FileNotFoundError(f"'{path}' does not exist")
        return path

    def _find_assets(self) -> None:
        for uri, reference in self._manifest().get("shared_assets", {}).items():
            if not files.ASSET_URI.fullmatch(uri) or not isinstance(reference, str):
                raise ValueError(f"the shared asset '{uri}' needs a SHA-256 digest as its name, and a path")
            self._assets[uri] = self._resolve(reference, None, False)
        for folder in sorted(self._resolve("shared_assets", None, False).glob("sha256-*")):
            if files.ASSET_URI.fullmatch(uri := folder.name.replace("-", ":")):
                self._assets.setdefault(uri, self._resolve(files.asset_folder_name(uri), None, False))

    def _external(self, reference: str, must_exist: bool) -> _Component:
        path = self._resolve(reference, None, must_exist)
        if path.is_dir() or not (path.exists() or path.suffix):
            path = self._resolve("component.json", path, must_exist)
        body = files.parse_object(path.read_bytes(), path) if path.exists() else {"variants": {}}
        return _Component(body, reference, path)

    def _put(self, name: str, component: _Component) -> None:
        self._manifest()
        what = f"the component '{name}'"
        files.check_fields(component.body, files.COMPONENT_FIELDS, ("variants",), self._is_strict, what)
        for variant in component.body["variants"].items():
            self._check_variant(component, *variant)
        if name in self._components:
            self._unused_folders |= self._folders_of(self._components[name])
        self._components[name] = component

    def _check_variant(self, component: _Component, name: str, variant: Body) -> None:
        files.check_fields(variant, files.VARIANT_FIELDS, (), self._is_strict, f"the variant '{name}'")
        if not all(isinstance(info, str | dict) for info in variant.get("executor_info", {}).values()):
            raise ValueError(f"each executor_info of the variant '{name}' must be a path or an object")
        folder = self._folder(component, name, variant)
        if self._root and "variant_directory" in variant and not folder.is_dir():
            raise FileNotFoundError(f"the folder '{folder}' of the variant '{name}' does not exist")

    def _folder(self, component: _Component, name: str, variant: Body) -> Path:
        start = component.file.parent if component.file else None
        return self._resolve(variant.get("variant_directory", name), start, False)

    def _folders_of(self, component: _Component) -> set[Path]:
        """Those that belong to it. A package without a root has none."""
        if not self._root:
            return set()
        folders = {self._folder(component, *variant) for variant in component.body["variants"].items()}
        return folders | ({component.file.parent} if component.file else set())

    def _describe(self, component: _Component, name: str, variant: Body) -> dict[str, Any]:
        folder = self._folder(component, name, variant)

        def text_of(info: str | Body) -> str:
            if isinstance(info, dict):
                return files.compact(info)
            path = self._resolve(info, folder, False)
            return path.read_text(encoding="utf-8") if path.is_file() else ""

        return {
            "name": name,
            "variant_directory": str(folder) if self._root and folder.is_dir() else None,
            **{key: variant.get(key) for key in ("ep", "device", "compatibility_string")},
            "additional_metadata_json": _metadata_of(variant),
            "executor_info": {key: text_of(info) for key, info in variant.get("executor_info", {}).items()},
        }

    def _inline_components(self) -> None:
        """Variants keep their folders, which the manifest then names from the root."""
        for component in self._components.values():
            for name, variant in component.body["variants"].items():
                if any(isinstance(info, str) for info in variant.get("executor_info", {}).values()):
                    raise RuntimeError(f"a dense package needs the executor_info of '{name}' inline")
        for component in self._components.values():
            for name, variant in component.body["variants"].items() if component.file else ():
                if (folder := self._folder(component, name, variant)).is_dir():
                    variant["variant_directory"] = Path(os.path.relpath(folder, self._root)).as_posix()
            component.reference = component.file = None

    def _move_to(self, root: Path) -> None:
        """Copies the variants' folders that the package holds, and has commit() copy all of its assets."""
        old = self._root
        for component in self._components.values() if old else ():
            for variant in component.body["variants"].items():
                folder = self._folder(component, *variant)
                if old and folder.is_dir() and folder.is_relative_to(old):
                    if root.is_relative_to(folder):
                        raise RuntimeError(f"'{root}' lies inside the variant's folder '{folder}'")
                    shutil.copytree(folder, root / folder.relative_to(old), symlinks=True, dirs_exist_ok=True)
        for component in self._components.values():
            if old and component.file and component.file.is_relative_to(old):
                component.file = root / component.file.relative_to(old)
        self._manifest().pop("shared_assets", None)
        self._root = root
        self._unused_folders.clear()


def _check_layout(layout: str) -> None:
    if layout not in ("portable", "installed"):
        raise ValueError(f"a layout is 'portable' or 'installed', not '{layout}'")


def _metadata_of(body: Body) -> str | None:
    return files.compact(body["additional_metadata"]) if "additional_metadata" in body else None
