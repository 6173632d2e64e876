"""The configs that ship with the package, as `o3d_picasso.configs`."""
