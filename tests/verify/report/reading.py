"""What a reader of the report sees in the browser."""

import io

import numpy as np
from PIL import Image

NAME = "=cmd|<img src=x onerror=alert(1)>$^$ '\"</script>"


def number(text):
    return float(text.replace("\N{MINUS SIGN}", "-").rstrip("*?"))


def chart(page, section, index=0):
    return page.locator(f"#s-{section} figure > svg").nth(index)


def readout(page, chart, key="End"):
    """The heading, and the cells of each system's row, after a key is pressed on a chart."""
    chart.press(key)
    tip = page.locator(".s-tip")
    rows = [row.split("\t") for row in tip.locator("tr").all_inner_texts()]
    return tip.locator("strong").inner_text(), {name.strip(): cells for name, *cells in rows}


def cards(page):
    """The scorecard's cells: by heading and channel, over all leads."""
    return page.evaluate("""() => {
        const found = {};
        let card;
        for (const each of document.querySelectorAll(".s-cards :is(h3, table > tr)")) {
            if (each.matches("h3")) { card = found[each.innerText] = {}; continue; }
            const [name, ...cells] = [...each.cells].map(cell => cell.innerText);
            (card[name] ??= []).push(...cells);
        }
        return found;
    }""")


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)).convert("RGB")).astype(int)


def contrast(locator):
    """WCAG's ratio between the lightest and the darkest pixel of an element."""
    linear = ((pixels(locator.screenshot()) / 255 + 0.055) / 1.055) ** 2.4
    luminance = linear @ [0.2126, 0.7152, 0.0722]
    return (luminance.max() + 0.05) / (luminance.min() + 0.05)
