"""Recipes that need PyTorch, TensorFlow or their like, and so run in environments of their own."""
