"""The programs that make releases and the GPU kit, beside those in C++."""
