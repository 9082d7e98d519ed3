"""Hiding sound in generated sound."""
