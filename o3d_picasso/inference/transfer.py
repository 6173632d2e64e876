"""Starts a network from another's weights, whatever the classes of each."""

import torch

from o3d_picasso import options
from o3d_picasso.errors import InputError
from o3d_picasso.inference.segmenter import Segmenter


def transfer(source: Segmenter, target: Segmenter, name: str) -> None:
    """Classes of the same name keep their weights. Those of other classes stay as they started."""
    old, new = source.network.state_dict(), target.network.state_dict()
    known = {label.casefold(): row for row, label in enumerate(source.class_names)}
    rows = [known.get(label.casefold()) for label in target.class_names]
    try:
        for key, (axis, starts) in target.network.class_axes.items():
            if key in new:
                slices, fresh = list(old[key].unbind(axis)), new[key].unbind(axis)
                for start in starts:  # ascending, so each block begins where it does in `new`
                    block = slices[start : start + len(source.class_names)]
                    slices[start : start + len(block)] = [
                        fresh[start + i] if row is None else block[row]
                        for i, row in enumerate(rows)
                    ]
                old[key] = torch.stack(slices, axis)
        target.network.load_state_dict(old)
    except (RuntimeError, KeyError, IndexError):
        before, after = (options.plain(each.settings) for each in (source, target))
        raise InputError(
            f"{name} does not fit the model: {'; '.join(options.differences(before, after, 'model.'))}."
            f" The config {target.name.lower()}_finetune takes these from the checkpoint"
        ) from None
