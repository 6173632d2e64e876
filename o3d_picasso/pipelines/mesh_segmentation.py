"""The pipeline for semantic segmentation."""

from o3d_picasso.models import PicassoNet
from o3d_picasso.pipelines.base import SegmentationPipeline
from o3d_picasso.pipelines.scoring import SemanticScorer


class MeshSegmentation(SegmentationPipeline):
    """Trains and tests PicassoNet. Its keywords are a config's `pipeline` section."""

    Model = PicassoNet
    Scorer = SemanticScorer
