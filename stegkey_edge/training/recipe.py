"""Recipes: everything that decides a training run, as TOML."""

import difflib
import sys
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Literal

import tomli_w
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stegkey_edge.errors import InputError, UsageError
from stegkey_edge.files import reading
from stegkey_edge.models import MediumName

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

BUILT_IN = ("image-edge", "audio-edge", "image-paper", "audio-paper")


class Recipe(BaseModel):
    """The fields that every family has. Their values come from the family's built-in TOML file."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)

    path_fields: ClassVar[tuple[str, ...]] = ("init",)

    family: str
    """One of the built-in names."""
    steps: int = Field(ge=1)
    batch: int = Field(ge=1)
    """Examples a step in each process."""
    learning_rate: float = Field(gt=0)
    val_every: int = Field(ge=1)
    """Steps between validations."""
    val_limit: int = Field(ge=1)
    """The most validation files to use."""
    minutes: float = Field(0, ge=0)
    """Stop after this much training, counted across resumes. 0 sets no limit."""
    seed: int = Field(0, ge=0)
    init: str = ""
    """Weights, a run folder or a model folder to start from."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    log_every: int = Field(20, ge=1)
    save_minutes: float = Field(2, ge=0)
    """The longest gap between checkpoints, which is the most that a kill can lose."""
    cache_gb: float = Field(4, ge=0)
    """Decoded training files stay in memory up to this size; the rest are read when drawn."""

    @property
    def medium(self) -> MediumName:
        return "image" if self.family.startswith("image") else "audio"

    def network_config(self) -> dict[str, Any]:
        """The keyword arguments of the family's network."""
        raise NotImplementedError

    def toml(self) -> str:
        return tomli_w.dumps(self.model_dump())


def family_class(family: str, kind: Literal["Recipe", "Task"]) -> Any:
    """For `image-paper`, the class `ImagePaperRecipe` or `ImagePaperTask` of `image_paper.py`."""
    module = import_module(f"stegkey_edge.training.{family.replace('-', '_')}")
    return getattr(module, family.title().replace("-", "") + kind)


def built_in_file(name: str) -> Path:
    return Path(__file__).parent / "recipes" / f"{name}.toml"


def load_recipe(source: str, overrides: Iterable[str] = ()) -> Recipe:
    """Read a built-in name or a TOML file, then apply NAME=VALUE overrides.

    A file names its `family`, and takes the fields that it leaves out from that built-in recipe.
    """
    names = ", ".join(BUILT_IN)
    if source not in BUILT_IN and not Path(source).exists():
        raise InputError(f"There is no recipe {source}.", f"Give a TOML file, or one of {names}.")
    fields = {"family": source} if source in BUILT_IN else _read(Path(source))
    family = fields.get("family")
    if not isinstance(family, str) or family not in BUILT_IN:
        raise InputError(f"{source} names no known family.", f"Set `family` to one of {names}.")
    kind: type[Recipe] = family_class(family, "Recipe")
    fields = _read(built_in_file(family)) | fields | dict(_override(o, kind) for o in overrides)
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        problems = " ".join(_describe(dict(problem), kind) for problem in error.errors())
        raise InputError(
            f"Recipe {source}: {problems}",
            f"`stegkey-edge train {family} --print` lists the fields.",
        ) from None


def _read(path: Path) -> dict[str, Any]:
    with reading(path) as file:
        data = file.read()
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text.", "Save the recipe as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.", "Correct that line.") from None


def _override(text: str, kind: type[Recipe]) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not name:
        raise UsageError(f"--set {text} has no NAME=VALUE form.", "Write, say, --set batch=16.")
    if name == "family":
        raise UsageError("--set cannot change the family.", "Name the other recipe instead.")
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return name, value  # Words and paths need no quotes.
    is_text = name in kind.model_fields and kind.model_fields[name].annotation is str
    return name, value if is_text and not isinstance(parsed, str) else parsed


def _describe(problem: dict[str, Any], kind: type[Recipe]) -> str:
    if not problem["loc"]:
        return f"{problem['msg'].removeprefix('Value error, ')}."
    name = str(problem["loc"][0])
    if problem["type"] == "extra_forbidden":
        near = difflib.get_close_matches(name, kind.model_fields, n=1)
        return f"there is no field `{name}`" + (f"; did you mean `{near[0]}`?" if near else ".")
    return f"`{name}` is {problem['input']!r}: {problem['msg'].removeprefix('Value error, ')}."
