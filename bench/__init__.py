"""The corpus of real models, and the comparison with other engines: `python -m bench --help`."""
