"""SSTNet: its network, the heads that judge proposals, its output and its losses."""

from o3d_picasso.nn.sstnet.network import SSTNet, SSTSettings

__all__ = ["SSTNet", "SSTSettings"]
