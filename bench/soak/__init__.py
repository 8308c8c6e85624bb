"""The figures behind docs/reliability.md: python -m bench.soak [PART...]"""
