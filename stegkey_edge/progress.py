"""How the library tells its caller how far a long job has come."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with the work done and the work in all."""
