"""Language models with seeded random weights, exported by onnxruntime-genai's builder.

Runs in the environment of requirements/corpus.txt.
"""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from onnxruntime_genai.models import builder


def random_network(architecture: str, **settings: Any) -> Any:
    """`architecture` names a class of transformers. The settings are its configuration, `dtype` included."""
    kind = getattr(transformers, architecture)
    torch.manual_seed(0)
    return kind._from_config(kind.config_class(**settings))


def save_checkpoint(network: Any, folder: Path) -> None:
    """Adds a tokenizer of single bytes, since the builder needs one."""
    network.save_pretrained(folder)
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {letter: i for i, letter in enumerate(letters)}
    transformers.GPT2Tokenizer(vocab=vocabulary, merges=[]).save_pretrained(folder)


def build(
    checkpoint: Path,
    folder: Path,
    precision: str,
    options: Iterable[str] = (),
    provider: str = "cpu",
    adjust_config: Callable[[Any], None] | None = None,
) -> None:
    """Creates `folder`, whole or not at all.

    `options` are the builder's extra options, as KEY=VALUE. `adjust_config` may change the checkpoint's
    configuration after the builder has loaded it.
    """
    partial = folder.with_name(f"{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    arguments = None, str(checkpoint), str(partial), precision, provider, str(checkpoint / "scratch")
    parsed = builder.parse_extra_options(*arguments, [*options, "hf_token=0"])
    if adjust_config:
        adjust_config(parsed["hf_details"]["hf_config"])
    builder.create_model(*arguments, **parsed)
    partial.rename(folder)
