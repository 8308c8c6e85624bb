"""The files of a model package: their fields, their paths and their digests."""

import hashlib
import json
import os
import re
import shutil
import uuid
from pathlib import Path, PureWindowsPath
from typing import Any

Body = dict[str, Any]

ASSET_URI = re.compile("sha256:[0-9a-f]{64}")
STAGING_MARK = ".tmp."

# The fields of each kind of object, with their types. Each may have additional_metadata too.
MANIFEST_FIELDS: dict[str, Any] = {
    "schema_version": str | int,
    "package_name": str,
    "package_version": str,
    "description": str,
    "layout": str,
    "components": dict,
    "shared_assets": dict,
}
COMPONENT_FIELDS: dict[str, Any] = {"component_name": str, "variants": dict}
VARIANT_FIELDS: dict[str, Any] = {
    "variant_directory": str,
    "ep": str,
    "device": str,
    "compatibility_string": str,
    "executor_info": dict,
}


def parse_object(text: str | bytes, what: object) -> Body:
    try:
        body = json.loads(text)
    except ValueError as error:
        raise ValueError(f"{what} is no valid JSON: {error}") from None
    if not isinstance(body, dict):
        raise ValueError(f"{what} must be a JSON object")
    return body


def check_fields(
    body: object, fields: dict[str, Any], required: tuple[str, ...], strict: bool, what: str
) -> None:
    if not isinstance(body, dict):
        raise ValueError(f"{what} must be a JSON object")
    for key in required:
        if key not in body:
            raise ValueError(f"{what} lacks the field '{key}'")
    for key, value in body.items():
        if strict and key not in fields and key != "additional_metadata":
            raise ValueError(f"{what} has the unknown field '{key}'")
        if not isinstance(value, fields.get(key, object)):
            raise ValueError(f"the field '{key}' of {what} has the wrong type")


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def resolve_within(bound: Path | None, folder: Path, reference: str, follows_links: bool = True) -> Path:
    """`bound` is the folder that the result must lie in, if there is one."""
    path = (folder / reference).resolve() if follows_links else Path(os.path.abspath(folder / reference))
    spelt = PureWindowsPath(reference)  # which knows the separators and roots of all systems
    if bound and (spelt.anchor or ".." in spelt.parts or not path.is_relative_to(bound)):
        raise ValueError(f"the path '{reference}' leads out of '{bound}'")
    return path


def asset_folder_name(uri: str) -> str:
    return "shared_assets/" + uri.replace(":", "-")


def directory_hash(folder: Path) -> str:
    """The URI of a shared asset: the digest of a listing of its files' digests and names."""
    if not folder.is_dir():
        raise FileNotFoundError(f"'{folder}' is no folder")
    listing = hashlib.sha256()
    for name, path in sorted(
        (os.fsencode(each.relative_to(folder).as_posix()), each) for each in folder.rglob("*")
    ):
        if path.is_symlink():
            raise ValueError(f"a shared asset cannot hold the link '{path}'")
        if path.is_file():
            digest = hashlib.sha256()
            with path.open("rb") as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
            listing.update(digest.hexdigest().encode() + b"  " + name + b"\n")
    return f"sha256:{listing.hexdigest()}"


def _staging_path(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(path.name + STAGING_MARK + uuid.uuid4().hex)


def write_object(path: Path, body: Body) -> None:
    staged = _staging_path(path)
    try:
        with staged.open("w", encoding="utf-8") as file:
            file.write(json.dumps(body, indent=2, ensure_ascii=False) + "\n")
            file.flush()
            os.fsync(file.fileno())
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)


def copy_asset(uri: str, source: Path, target: Path) -> None:
    staged = _staging_path(target)
    try:
        shutil.copytree(source, staged, symlinks=True)
        if directory_hash(staged) != uri:
            raise RuntimeError(f"'{source}' has changed since it was added as {uri}")
        staged.rename(target)
    finally:
        shutil.rmtree(staged, ignore_errors=True)
