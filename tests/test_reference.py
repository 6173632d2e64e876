"""The API reference lists every public name, and their docstrings say how to call them."""

import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

pytest.importorskip("open3d")

import o3d_picasso
from o3d_picasso import metrics, nn, ops
from o3d_picasso.nn.settings import NetworkSettings

PAGES = "".join(path.read_text() for path in Path(__file__).parents[1].glob("docs/api/*.md"))
LISTED = {
    name: re.findall(r"\w+", members)
    for name, members in re.findall(r"(?m)^::: (\S+)(?:\n +options:\n +members: (.*))?", PAGES)
}


def entries():
    """Each function, class, method and property in the reference, with its name."""
    for name, members in LISTED.items():
        yield name, (found := resolve_name(name))
        yield from ((f"{name}.{member}", getattr(found, member)) for member in members)


def faults_of(entry):
    text = inspect.cleandoc(entry.__doc__ or "")
    if not text:
        yield "no docstring"
    if inspect.isfunction(entry) or inspect.ismethod(entry):
        signature = inspect.signature(entry)
        if signature.return_annotation is not None and "\nReturns:\n" not in text:
            yield "no Returns"
    elif inspect.isclass(entry) and vars(entry).keys() & {"__init__", "__new__"}:
        # test_manual finds the options in configuration.md. Only `voxelise` makes voxels.
        if issubclass(entry, NetworkSettings | ops.Voxels | ops.Voxelisation):
            return
        signature = inspect.signature(entry)
    else:
        return
    described = dict(re.findall(r"(?m)^    \**(\w+): (.*)", text.partition("\nRaises:")[0]))
    parameters = {name: each for name, each in signature.parameters.items() if name != "self"}
    yield from (f"{name} is not described" for name in parameters.keys() - described.keys())
    if inspect.isfunction(entry) and "\nArgs:\n" in text:
        arguments = re.findall(r"(?m)^    \**(\w+): ", text.split("\nArgs:")[1].split("\n\n")[0])
        yield from (f"{name} is no argument" for name in set(arguments) - parameters.keys())
    for name in parameters.keys() & described.keys():
        is_array = hasattr(parameters[name].annotation, "dim_str")  # as jaxtyping's types have
        if is_array and "[" not in described[name] and name != "parts":
            yield f"{name} has no shape"
    if hasattr(signature.return_annotation, "dim_str") and "[" not in text.split("Returns:")[-1]:
        yield "the result has no shape"


def test_every_public_name_is_in_the_reference():
    listed = [entry for _, entry in entries()]
    public = [
        getattr(each, name) for each in (o3d_picasso, ops, nn, metrics) for name in each.__all__
    ]
    assert [each for each in public if each not in listed and not inspect.ismodule(each)] == []


def test_every_entry_gives_its_arguments_shapes_and_result():
    assert [(name, fault) for name, entry in entries() for fault in faults_of(entry)] == []


def test_every_operator_gives_its_equation():
    operators = [getattr(ops, name) for name in ops.__all__ if name != "keep_freed_memory"]
    for operator in filter(inspect.isfunction, operators):
        description = inspect.getdoc(operator).partition("\nArgs:")[0]
        assert re.search(r"\n\n    .*[=∝]", description), operator.__name__
