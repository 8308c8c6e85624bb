"""The GPU kit: one folder that checks and times WebGPU on a Linux x86-64 machine without a network.

`__main__` makes it. `run` is its one command, and `weights` lets its real models travel small.
"""
