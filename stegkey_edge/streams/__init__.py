"""Hiding in every frame of a video, with keys shared once."""
