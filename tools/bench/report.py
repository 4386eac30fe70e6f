"""The tables and the chart."""

from html import escape
from statistics import median, quantiles

from data import CECAL, CONTENDERS, EROFS, SQUASHFUSE

# By row, then by contender.
Samples = dict[str, dict[str, list[float]]]

NAMES = [contender.name for contender in CONTENDERS]
DISK = "plain disk"
OVERLAYFS = "fuse-overlayfs"
PLAYS = ["play, Linux game", "play, Windows game", "play --write"]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}"


def spread(samples: list[float]) -> str:
    """The median, and half the range of the middle half of the samples."""
    if len(samples) == 1:
        return number(samples[0])
    low, middle, high = quantiles(samples, method="inclusive")
    return f"{number(middle)} ±{50 * (high - low) / (middle or 1):.0f}%"


def multiple(value: float) -> str:
    return f"{value:.1f}×" if value >= 0.1 else f"{value:.2f}×"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] + ["--:"] * (len(header) - 1), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + "\n" if rows else ""


def races(samples: Samples) -> Samples:
    """The rows that set the contenders against each other."""
    return {row: values for row, values in samples.items() if set(values) <= set(NAMES)}


def tables(samples: Samples, server_times: Samples) -> str:
    names = [name for name in NAMES if any(name in values for values in races(samples).values())]

    def race(row: str, values: dict[str, list[float]]) -> list[str]:
        ours = [median(values[name]) for name in names if name.startswith("arcfs") and name in values]
        ratios = ", ".join(f"{it / median(values[EROFS.name]):.2f}" for it in ours) if EROFS.name in values else ""
        server = server_times.get(row, {}).get(CECAL.name)
        cells = [spread(values[name]) if name in values else "" for name in names]
        return [row, *cells, ratios, number(median(server)) if server else ""]

    pairs, singles, plays = [], [], []
    for row, values in samples.items():
        if len(values) == 1:
            singles += [[f"{row}, in {unit}", spread(value)] for unit, value in values.items()]
        elif PLAYS[0] in values:
            ratios = [f"{median(values[PLAYS[0]]) / median(values[other]):.2f}" for other in (DISK, OVERLAYFS)]
            plays.append([row, *map(spread, values.values()), *ratios])
        elif row not in races(samples):
            (first, a), (second, b) = sorted(values.items(), key=lambda item: not item[0].startswith("arcfs"))
            server = server_times.get(row, {}).get(first)
            cells = [f"{first}: {spread(a)}", f"{second}: {spread(b)}", f"{median(b) / median(a):.2f}"]
            pairs.append([row, *cells, number(median(server)) if server else ""])
    return (
        table(["Milliseconds", *names, "arcfs ÷ erofs", "server"], [race(*it) for it in races(samples).items()])
        + table(["Milliseconds", DISK, OVERLAYFS, *PLAYS, "Linux game ÷ disk", "÷ fuse-overlayfs"], plays)
        + table(["Milliseconds", "A", "B", "B ÷ A", "server"], pairs)
        + table(["Figure", "Median"], singles)
    )


def chart(samples: Samples) -> str:
    """For each row, a bar for each contender: its speed as a multiple of squashfuse_ll's."""
    rows = {row: {name: median(it) for name, it in values.items()} for row, values in races(samples).items()}
    rows = {row: values for row, values in rows.items() if SQUASHFUSE.name in values}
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
