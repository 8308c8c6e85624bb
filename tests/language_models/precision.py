"""How closely two engines can agree on a case. docs/numerics.md gives the limits."""

from bench import answers, float_activations
from language_models.cases import VARIANTS

QUANTISED = 0.1  # the relative error allowed where values are rounded to integers
# No attribute stops QMoE from rounding the activations of 8-bit experts, but this does, in both engines.
UNROUNDED_ENVIRONMENT = {"ORT_QMOE_CPU_QNBIT_GEMM": "fp32"}


def rounds_activations(case):
    """To 8 bits, in MatMulNBits."""
    variant = case.split("-")[1]
    return VARIANTS[variant].startswith("int") and variant != "qdq"


def has_quantised_cache(case):
    return case.endswith(("-kv4", "-kv8"))


def tolerance(case):
    """The relative error allowed where nothing is rounded to integers."""
    return 0.02 if case.endswith(("-fp16", "-q4f16")) else answers.MAX_ERROR


def unrounded(file):
    """The same model, with its activations left as floats, and without the shapes of its inner values."""
    return float_activations.derive(file, f"unrounded-{file.name}")
