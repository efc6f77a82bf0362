"""A bar chart of the jobs' speeds, as SVG."""

from html import escape

from .figures import Part
from .parts.files import PEERS

WIDTH, BARS_LEFT, LONGEST_BAR, LINE = 760, 290, 410, 18
OURS, THEIRS = "#0969da", "#afb8c1"


def chart(files: Part, machine: str) -> str:
    fastest = max(figure.get("rate", 0) for row in files.values() for figure in row.values())
    shapes = [text(16, 16, f"Millions of records a second, on {machine}", 'font-weight="bold"')]
    y = 16 + 2 * LINE
    for job, row in files.items():
        shapes.append(text(16, y, job, 'font-family="monospace" font-weight="bold"'))
        for name, label in {"sluiceway": "Sluiceway", **PEERS}.items():
            if name in row:
                rate, colour = row[name]["rate"], OURS if name == "sluiceway" else THEIRS
                length = LONGEST_BAR * rate / fastest
                shapes += [
                    text(BARS_LEFT - 8, y, label, 'text-anchor="end"'),
                    f'<rect x="{BARS_LEFT}" y="{y}" width="{length:.1f}" height="{LINE - 4}" fill="{colour}"/>',
                    text(BARS_LEFT + length + 6, y, f"{rate / 1e6:.2f}"),
                ]
                y += LINE
        y += LINE
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}"'
            ' font-family="sans-serif" font-size="12" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="white"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def text(x: float, top: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{top + 11}" {style}>{escape(content)}</text>'
