"""HTML pages that hold their own pictures and escape everything that they are given."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from nearshot.files.atomic import write_whole


def write_page(path: Path, template: str, **values: Any) -> None:
    environment = Environment(
        loader=PackageLoader("nearshot.reports"), autoescape=True, undefined=StrictUndefined
    )
    environment.filters["image"] = lambda png: (
        "data:image/png;base64," + base64.b64encode(png).decode()
    )
    write_whole(path, environment.get_template(template).render(values))
