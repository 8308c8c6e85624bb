"""A profile as one page that needs no other file. Its sources are in `page_sources/`."""

import base64
import dataclasses
import hashlib
import json
from pathlib import Path
from string import Template

from lissom.workbench.profiling.data import Profile

_SOURCES = Path(__file__).with_name("page_sources")


def render_page(profile: Profile) -> bytes:
    """The model's text is only in the data, which the script shows as text. The policy allows no other."""
    page, style, script = (
        Path(_SOURCES, f"profile.{end}").read_text("utf-8") for end in ("html", "css", "js")
    )
    data = json.dumps(dataclasses.asdict(profile), separators=(",", ":")).replace("<", r"\u003c")
    policy = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    return Template(page).substitute(policy=policy, style=style, script=script, data=data).encode()


def _digest(source: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()
