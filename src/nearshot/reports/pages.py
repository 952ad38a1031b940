"""HTML pages that hold their own pictures, and escape everything that they are given."""

import base64
from pathlib import Path

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from nearshot.files.atomic import write_atomic


def write_page(path: Path, package: str, template: str, **values: object) -> None:
    """Render the Jinja `template` of the named `package` with these `values`, and write it out.

    The template may extend those of `nearshot.reports`, and its `image` filter embeds a PNG.
    """
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("nearshot.reports")])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters["image"] = _encode_data_url
    write_atomic(path, environment.get_template(template).render(values))


def _encode_data_url(png: bytes) -> str:
    """Return a URL that holds the PNG image itself, for an `img` element's `src`."""
    return "data:image/png;base64," + base64.b64encode(png).decode()
