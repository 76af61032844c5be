"""Pictures as the page embeds them, with a text for readers who cannot see them."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass

from matplotlib.figure import Figure
from PIL import Image


@dataclass(frozen=True)
class Picture:
    """A figure, with the report's `section` that shows it and the `stem` of its files."""

    section: str
    stem: str
    description: str
    png: bytes

    @classmethod
    def of(cls, section: str, stem: str, figure: Figure, png: bytes) -> "Picture":
        titles = [axes.get_title() for axes in figure.axes]
        return cls(section, stem, description(figure.get_suptitle(), titles), png)

    @property
    def source(self) -> str:
        """As WebP, which is a third of the size."""
        return data_uri(Image.open(io.BytesIO(self.png)).convert("RGB"), quality=85)


def description(heading: str, titles: Iterable[str]) -> str:
    """The alternative text of a picture, from its heading and its panels' titles."""
    panels = "; ".join(dict.fromkeys(title.replace("\n", ", ") for title in titles if title))
    return f"{' '.join(heading.split())}. Panels: {panels}."


def data_uri(picture: Image.Image, quality: int) -> str:
    """The picture as WebP, to be embedded in the page."""
    buffer = io.BytesIO()
    picture.save(buffer, "webp", quality=quality, method=2)
    return f"data:image/webp;base64,{base64.b64encode(buffer.getvalue()).decode()}"
