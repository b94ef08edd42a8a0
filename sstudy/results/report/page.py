"""The frame of a self-contained HTML page."""

from __future__ import annotations

import base64
import io
from typing import Any

import jinja2
from markupsafe import Markup
from PIL import Image

from sstudy.results.tables.table import Table

_PIXELS_PER_INCH = 110


def _table(table: Table) -> Markup:
    return Markup(table.to_html())


def _image(png: bytes, description: str) -> Markup:
    source = "data:image/png;base64," + base64.b64encode(png).decode("ascii")
    with Image.open(io.BytesIO(png)) as picture:
        width = round(picture.width * _PIXELS_PER_INCH / picture.info["dpi"][0])
    return Markup('<img src="{}" alt="{}" width="{}">').format(source, description, width)


def render(template: str, **values: Any) -> str:
    """Render Jinja source that extends "page.html" and fills its `content` block.

    The frame needs `title`. Every value is escaped; `table | table` draws a `Table`, and
    `png_bytes | image(description)` embeds a picture.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("sstudy.results"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"table": _table, "image": _image}
    return environment.from_string(template).render(**values)
