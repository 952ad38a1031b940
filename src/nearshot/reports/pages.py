"""HTML pages that hold their own pictures and escape everything that they are given."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from nearshot.files.atomic import write_atomic


def write_page(path: Path, package: str, template: str, **values: Any) -> None:
    """Render one of a package's templates to a file. It may extend the shared templates here."""
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("nearshot.reports")])
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    environment.filters["image"] = lambda png: (
        "data:image/png;base64," + base64.b64encode(png).decode()
    )
    write_atomic(path, environment.get_template(template).render(values))
