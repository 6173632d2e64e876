"""Makes a model of a user's own network."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, make_dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from o3d_picasso import registry
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.models.base import Model, Preparer
from o3d_picasso.models.prediction import Prediction
from o3d_picasso.nn import Batch
from o3d_picasso.nn.losses import class_loss
from o3d_picasso.nn.settings import ClassAxis


def register_network[Network: type[nn.Module]](
    network: Network, faces: bool = False, colors: bool = False, bytes_per_vertex: float = 4000
) -> Network:
    """Lets configs and checkpoints name a network that gives each vertex a class.

    Args:
        network: A `torch.nn.Module` class. Its constructor takes the number of classes, and its
            other parameters become options of the `model` section. Its `forward` takes a `Batch`
            and returns logits [N, classes]. The loss is cross-entropy, unless it has a method
            `losses(batch, progress)` that returns terms by name.
        faces: Whether it needs faces, so that clouds are meshed.
        colors: Whether it needs colours.
        bytes_per_vertex: About the memory that it needs to label a scan, which sets a tile's size.

    Returns:
        `network` itself, so that this also serves as a decorator.
    """
    name = network.__name__
    if isinstance(registry.MODELS.get(name), str):
        raise InputError(f"{name} is one of the package's own models: rename your network")
    parameters = list(inspect.signature(network, eval_str=True).parameters.values())[1:]
    parameters = [
        each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    common = {each.name for each in fields(Model)}
    own = [each for each in parameters if each.name not in common]
    for parameter in own:
        if hasattr(OwnModel, parameter.name) or parameter.name in OwnModel.__annotations__:
            raise InputError(f"{name}'s parameter {parameter.name} has a reserved name: rename it")
    facts = {
        "name": name,
        "network_class": network,
        "parameter_names": tuple(each.name for each in parameters),
        "needs_faces": faces,
        "uses_color": colors,
        "bytes_per_vertex": bytes_per_vertex,
    }
    registry.MODELS[name] = make_dataclass(
        name, map(_option, own), bases=(OwnModel,), namespace=facts, frozen=True, kw_only=True
    )
    return network


def _option(parameter: inspect.Parameter) -> tuple[str, Any, Any]:
    """A dataclass field's name, type and default. Without an annotation, the default gives the type."""
    kind, default = parameter.annotation, parameter.default
    if kind is parameter.empty:
        kind = _type_of(default)
    if default is parameter.empty:
        return parameter.name, kind, field()
    return parameter.name, kind, field(default_factory=lambda: default)


def _type_of(value: Any) -> Any:
    if isinstance(value, tuple | list) and value:
        return tuple[_type_of(value[0]), ...]  # type: ignore[misc]
    return type(value) if isinstance(value, int | float | str) else Any


@dataclass(frozen=True)
class OwnModel(Model):
    """The base of the classes that `register_network` makes."""

    name: ClassVar[str]
    network_class: ClassVar[type[nn.Module]]
    parameter_names: ClassVar[tuple[str, ...]]
    needs_faces: ClassVar[bool]
    bytes_per_vertex: ClassVar[float]

    def preparer(self) -> Preparer:
        return Preparer(self.prepare, self.attributes, self.needs_faces)

    def build(self, class_names: Sequence[str]) -> nn.Module:
        given = {name: getattr(self, name) for name in self.parameter_names}
        return self.network_class(len(class_names), **given)

    def bytes_for(self, scan: Scan) -> float:
        return self.bytes_per_vertex * len(scan.points)

    def predict(self, network: nn.Module, batch: Batch) -> Prediction:
        logits = network(batch)
        if not (torch.is_tensor(logits) and logits.ndim == 2 and len(logits) == len(batch.points)):
            found = list(logits.shape) if torch.is_tensor(logits) else type(logits).__name__
            raise InputError(
                f"{self.name}.forward must return logits [{len(batch.points)}, classes], not {found}"
            )
        return Prediction(logits.float())

    def losses(self, network: nn.Module, batch: Batch, progress: float) -> dict[str, Tensor]:
        if hasattr(network, "losses"):
            return super().losses(network, batch, progress)
        logits = self.predict(network, batch).logits
        return {"semantic": class_loss(logits, batch, self.weights_of(logits.shape[1]).to(logits))}

    def class_axes(self, network: nn.Module, classes: int) -> list[ClassAxis]:
        """Those that grow by one in a network with one class more."""
        with torch.random.fork_rng([]):
            larger = self.build([""] * (classes + 1)).state_dict()
        return [
            ClassAxis(weight, axis)
            for key, weight in network.state_dict(keep_vars=True).items()
            for axis, sizes in enumerate(zip(weight.shape, larger[key].shape, strict=True))
            if sizes == (classes, classes + 1)
        ]
