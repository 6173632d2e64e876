"""PicassoNet: its input features and its network."""

from o3d_picasso.nn.picassonet.network import DualBlock, PicassoNet, PicassoSettings

__all__ = ["DualBlock", "PicassoNet", "PicassoSettings"]
