"""The pipeline for instance segmentation."""

from typing import Any

from o3d_picasso.errors import InputError
from o3d_picasso.models import SSTNet
from o3d_picasso.pipelines.base import SegmentationPipeline
from o3d_picasso.pipelines.scoring import InstanceScorer


class InstanceSegmentation(SegmentationPipeline):
    """Trains and tests SSTNet. Its keywords are a config's `pipeline` section."""

    Model = SSTNet
    Scorer = InstanceScorer

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        if self.options.votes > 1:  # now, and not when training is over
            raise InputError("SSTNet takes one view of a scan: pipeline.votes must be 1")
