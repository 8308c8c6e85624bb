"""The figures of docs/reliability.md: python -m bench.soak [PART...]"""
