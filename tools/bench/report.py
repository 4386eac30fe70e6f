"""The tables and the chart."""

from html import escape

from data import CONTENDERS, SQUASHFUSE

# By row, then by contender.
Medians = dict[str, dict[str, float]]

NAMES = [contender.name for contender in CONTENDERS]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}"


def multiple(value: float) -> str:
    return f"{value:.1f}×" if value >= 0.1 else f"{value:.2f}×"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n" if rows else ""


def races(medians: Medians) -> Medians:
    """The rows that set the contenders against each other."""
    return {row: values for row, values in medians.items() if set(values) <= set(NAMES)}


def tables(medians: Medians) -> str:
    names = [name for name in NAMES if any(name in values for values in races(medians).values())]

    def cell(values: dict[str, float], name: str) -> str:
        has_ratio = name.startswith("arcfs") and SQUASHFUSE.name in values
        if name not in values:
            return ""
        return number(values[name]) + (f" ({multiple(values[SQUASHFUSE.name] / values[name])})" if has_ratio else "")

    pairs, singles = [], []
    for row, values in medians.items():
        if len(values) == 1:
            singles += [[row, f"{number(value)} {unit}"] for unit, value in values.items()]
        elif row not in races(medians):
            (first, a), (second, b) = sorted(values.items(), key=lambda item: not item[0].startswith("arcfs"))
            pairs.append([row, f"{first}: {number(a)}", f"{second}: {number(b)}", f"{b / a:.2f}"])
    return (
        table(["Milliseconds", *names], [[row, *(cell(values, name) for name in names)] for row, values in races(medians).items()])
        + table(["Milliseconds", "A", "B", "B ÷ A"], pairs)
        + table(["Figure", "Median"], singles)
    )


def chart(medians: Medians) -> str:
    """For each row, a bar for each contender: its speed as a multiple of squashfuse_ll's."""
    rows = races(medians)
    columns, panel_width, bar_height = 3, 310, 15
    panel_height = 38 + bar_height * len(NAMES)
    height = 34 + panel_height * -(-len(rows) // columns)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{columns * panel_width + 10}" height="{height}" font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="20" font-size="13">Speed as a multiple of squashfuse_ll. Longer is faster, each panel has its own scale, and grey bars use no FUSE.</text>',
    ]
    for at, (row, values) in enumerate(rows.items()):
        x, y = 10 + at % columns * panel_width, 48 + at // columns * panel_height
        parts.append(f'<text x="{x}" y="{y}" font-weight="bold" font-size="12">{escape(row)}</text>')
        for line, (name, value) in enumerate(values.items()):
            top, length = y + 7 + line * bar_height, 160 * min(values.values()) / value
            colour = "#1f6feb" if name.startswith("arcfs") else "#b8bec6" if name in ("erofs", "folder") else "#e08a1e"
            parts.append(f'<text x="{x + 80}" y="{top + 10}" text-anchor="end">{escape(name)}</text>')
            parts.append(f'<rect x="{x + 85}" y="{top}" width="{length:.1f}" height="{bar_height - 3}" fill="{colour}"/>')
            parts.append(f'<text x="{x + 89 + length:.1f}" y="{top + 10}">{multiple(values[SQUASHFUSE.name] / value)}</text>')
    return "\n".join([*parts, "</svg>\n"])
