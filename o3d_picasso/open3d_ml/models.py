"""Our models, as Open3D-ML's script and pipelines take them."""

from typing import Any, NoReturn

from o3d_picasso import registry
from o3d_picasso.errors import InputError
from o3d_picasso.inference import Segmenter
from o3d_picasso.open3d_ml.bases import BaseModel, own_options
from o3d_picasso.training import ModelState


class Model(BaseModel):
    """Any registered model, as an Open3D-ML model.

    Args:
        name: "PicassoNet", "SSTNet", or the name of a network of your own.
        **arguments: The other options of a config's `model` section.
    """

    def __init__(self, name: str, **arguments: Any) -> None:
        super().__init__(**{"name": name, "ckpt_path": None, **arguments})
        self.trans_point_sampler = None  # a closure, which cannot be pickled
        self.state = ModelState(name, **own_options(arguments))

    @property
    def segmenter(self) -> Segmenter:
        """The trained model, as `o3d_picasso.load` returns it."""
        return self.state.segmenter

    def adopt_network(self) -> None:
        """Makes the network a submodule, so that `parameters` and `state_dict` cover it."""
        self.network = self.segmenter.network

    def forward(self, batch: Any) -> Any:
        return self.segmenter.network(batch)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        kind = self.state.kind
        raise InputError(
            f"Open3D-ML's own pipelines cannot run {kind.name}: use {registry.pipeline_for(kind.task)}"
        )

    # Only Open3D-ML's own pipelines use these, and the first thing that they do is to set `device`.
    preprocess = transform = get_loss = get_optimizer = _refuse
    inference_begin = inference_preprocess = inference_end = _refuse
    device = property(fset=_refuse)


class PicassoNet(Model):
    """PicassoNet as an Open3D-ML model: it gives each vertex a class.

    Args:
        **arguments: The options of a config's `model` section.
    """

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments | {"name": "PicassoNet"})


class SSTNet(Model):
    """SSTNet as an Open3D-ML model: it gives each vertex a class, and finds the objects.

    Args:
        **arguments: The options of a config's `model` section.
    """

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments | {"name": "SSTNet"})
