"""A module of generators for each family of operators."""
