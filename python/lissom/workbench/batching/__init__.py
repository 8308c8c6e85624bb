"""Running a model over the rows of a data set. See docs/tools.md."""

from lissom.workbench.errors import needs_extra

with needs_extra("batch", "running a model over a data set"):
    import pyarrow  # noqa: F401
