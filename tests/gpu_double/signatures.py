"""Holds a double to the real TensorRT bindings, whose docstrings spell out every signature."""

import functools
import importlib.util
import re

import pytest

real = pytest.importorskip(
    "tensorrt" if importlib.util.find_spec("tensorrt") else "tensorrt_rtx_bindings"
)

_PYTHON_TYPES = {
    "str": str,
    "int": int,
    "SupportsInt": int,
    "SupportsIndex": int,
    "bool": bool,
    "tuple": tuple,
    "list": list,
    "Buffer": (bytes, bytearray, memoryview),
    "buffer": (bytes, bytearray, memoryview),
    "Dims": (tuple, list, real.Dims),
}


def mirrors(double):
    """Every public name of `double` must be on the real class of its name, and take the same."""
    original = getattr(real, double.__name__)
    for name, member in list(vars(double).items()):
        if name.startswith("_") and name != "__init__":
            continue
        assert hasattr(original, name), f"{double.__name__} has no {name}"
        if callable(member) and (forms := overloads(getattr(original, name))):
            setattr(double, name, _checked(member, forms))

    def set_known(self, name, value):
        if not name.startswith("_") and not hasattr(original, name):
            raise AttributeError(f"{double.__name__} has no {name}")
        object.__setattr__(self, name, value)

    double.__setattr__ = set_known
    return double


def overloads(method):
    """For each overload, its parameters after `self`: (name, type name, whether optional)."""
    forms = re.findall(r"^(?:\d+\. )?\w+\(self: [\w.]+(.*)\) -> ", method.__doc__ or "", re.M)
    parameter = r", (\w+): (?:\w+\.)*(\w+)[^,=]*(=?)"
    return [re.findall(parameter, form) for form in forms]


def _checked(method, forms):
    @functools.wraps(method)
    def call(self, *arguments, **keywords):
        if not any(_accepts(form, arguments, keywords) for form in forms):
            raise TypeError(f"{method.__qualname__}: incompatible function arguments")
        return method(self, *arguments, **keywords)

    return call


def _accepts(form, arguments, keywords):
    names = [name for name, _, _ in form]
    if len(arguments) > len(names) or not set(keywords) <= set(names[len(arguments) :]):
        return False
    given = dict(zip(names, arguments, strict=False)) | keywords
    return all(
        _is(given[name], kind) if name in given else optional for name, kind, optional in form
    )


def _is(value, kind):
    if kind in _PYTHON_TYPES:
        return isinstance(value, _PYTHON_TYPES[kind])
    return kind in (base.__name__ for base in type(value).__mro__)
