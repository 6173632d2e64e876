"""Fills in the pages' templates. Whatever they are given stays text, unless they say otherwise."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from o3d_picasso.io.comments import MARK


def filled(template: str, **values: Any) -> str:
    loader = PackageLoader("o3d_picasso.vis", "pages")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    return environment.get_template(template).render(mark=MARK, **values)
