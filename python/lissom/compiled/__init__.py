"""Models that providers have compiled ahead of time, and packages of them."""
