"""Measuring a model through the public API."""
