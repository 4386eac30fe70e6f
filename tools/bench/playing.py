"""The cases that time `play`: against the plain disk, and at two sizes of each job."""

import os
import random
import shutil
import struct
import subprocess
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cases import Bench
from data import CECAL, fill, made, small_paths, write
from machine import (
    ARCFS,
    LIMIT,
    WORKLOAD,
    drop_caches,
    mounted,
    peak_megabytes,
    run,
    server_clock,
    timed,
    touch_memory,
    until_drawn,
    warm,
    workload,
)
from report import DISK, OVERLAYFS, PLAYS

LARGE_MEGABYTES = 512
LOVE_GAME = Path("/usr/share/games/mrrescue/mrrescue.love")


def loose_game(bench: Bench) -> tuple[Path, Path]:
    """A game that holds S and one large file, and a mod that replaces 200 of its files."""

    def make(folder: Path) -> None:
        fill(folder / "game", small_paths(), 1)
        write(folder / "game/movie.bin", random.Random(1).randbytes(1 << 20) * LARGE_MEGABYTES)
        fill(folder / "mod", random.Random(2).sample(small_paths(), 200), 3)

    folder = made(bench.data.root / "loose-game", make)
    return folder / "game", folder / "mod"


@contextmanager
def played(game: Path, *arguments: object) -> Iterator[Path]:
    try:
        quiet = subprocess.DEVNULL
        command = [str(word) for word in (ARCFS, "play", game, *arguments)]
        subprocess.run(command, stdout=quiet, stderr=quiet, timeout=LIMIT, check=True)
        yield game
    finally:
        subprocess.run([ARCFS, "unmount", game], capture_output=True, timeout=LIMIT, check=False)
        subprocess.run(["umount", "-l", game], capture_output=True, timeout=LIMIT, check=False)


@contextmanager
def shown(bench: Bench, name: str) -> Iterator[Path]:
    """The loose game, as one contender shows it."""
    game, mod = loose_game(bench)
    out = bench.data.root / "out"
    run("rm", "-rf", out, game / "game.exe")
    run("mkdir", "-p", out / "upper", out / "work")
    if name == DISK:
        yield game
    elif name == OVERLAYFS:
        folders = f"lowerdir={mod}:{game},upperdir={out}/upper,workdir={out}/work"
        with mounted(bench.data.root / "mnt", "fuse-overlayfs", "-o", folders) as point:
            yield point
    else:
        if "Windows" in name:
            write(game / "game.exe", b"")
        options = ("--write", out / "upper") if "--write" in name else ()
        with played(game, mod, *options) as point:
            yield point


def against_the_disk(bench: Bench) -> None:
    game, _ = loose_game(bench)
    paths = bench.data.random_paths()
    warm(game)
    runs: list[list[tuple[str, str, tuple[object, ...]]]] = [
        [
            ("5,000 files by path", "paths", (paths,)),
            ("the same again", "paths", (paths,)),
            ("15,000 missing names", "misses", (paths,)),
            ("the same names again", "misses", (paths,)),
        ],
        [("stat walk", "stat", ())],
        [(f"read {LARGE_MEGABYTES} MiB", "file", ("movie.bin",))],
    ]
    for rows in runs:
        figures = set()
        for name in (DISK, OVERLAYFS, *PLAYS):
            touch_memory(700 if rows[0][1] == "file" else 200)
            with shown(bench, name) as point:
                for row, kind, arguments in rows:
                    milliseconds, figure = workload(kind, point, *arguments)
                    bench.record(row, name, milliseconds)
                    if name != DISK:
                        figures.add((row, figure))
        assert len(figures) == len(rows), "the mounts differ"


def packed_game(bench: Bench, engine: str) -> tuple[Path, Path]:
    """A game whose archive holds S, and a mod that replaces 200 of its files."""

    def make(folder: Path) -> None:
        registry = "".join(f"Texture,{path}\n" for path in small_paths())
        write(folder / "project/Game/AssetRegistry.txt", registry.encode())
        archive = folder / "game" / ("game.cecal" if engine == "cecal" else "Content.pak")
        run(ARCFS, "pack", bench.data.small(), archive, "--overlay", folder / "project", "--all")
        fill(folder / "mod", random.Random(2).sample(small_paths(), 200), 3)

    folder = made(bench.data.root / f"{engine}-game", make)
    return folder / "game", folder / "mod"


def engines(bench: Bench) -> None:
    """A stand-in for each engine that keeps its archive loads 5,000 assets, and then loads them again."""
    script = 2 * f"time {bench.data.random_paths()}\n"
    for engine in ("cecal", "polyphase"):
        game, mod = packed_game(bench, engine)
        warm(game)
        stand_in = (WORKLOAD.with_name("stand-in"), engine)
        commands = {"arcfs play": (ARCFS, "play", "-q", game, mod, "--", *stand_in), DISK: stand_in}
        for name, command in commands.items():
            touch_memory(200)
            words = [str(word) for word in command]
            output = subprocess.check_output(words, input=script, cwd=game, text=True, timeout=LIMIT)
            for row, line in zip(("loads 5,000 of S", "loads them again"), output.splitlines(), strict=True):
                bench.record(f"a {engine} game {row}", name, float(line.split()[0]))


def page_cache(bench: Bench) -> None:
    """What reading a large file adds to the page cache, in the mount and beneath it."""

    def cached_megabytes() -> int:
        lines = Path("/proc/meminfo").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("Cached:")) >> 10

    def measure(label: str, file: Path) -> None:
        drop_caches(pages=True)
        before = cached_megabytes()
        workload("file", file.parent, file.name)
        copies = (cached_megabytes() - before) / (file.stat().st_size >> 20)
        bench.record(f"page cache for a large file of {label}", "copies", copies)

    with shown(bench, PLAYS[0]) as point:
        measure("GAME", point / "movie.bin")
    with bench.fresh(CECAL, bench.data.large()) as point:
        measure("a cecal", point / "large0.oct")


def start(bench: Bench) -> None:
    """From the start of arcfs to its end, with a command that does nothing and a mod of 200 files."""
    for count in (2000, 200_000):
        paths = [f"data/set{at // 2000}/dir{at // 40}/file{at}.oct" for at in range(count)]

        def make(folder: Path, paths: list[str] = paths) -> None:
            for path in paths:
                write(folder / "game" / path, b"")
            fill(folder / "mod", random.Random(2).sample(paths, 200), 3)

        folder = made(bench.data.root / f"game-{count}", make)
        command = (ARCFS, "play", folder / "game", folder / "mod", "--", "true")
        run(*command)
        for _ in range(3):
            bench.record("start of play", f"{count:,} files", timed(*command))


def making(bench: Bench) -> None:
    """The server's processor time, for filling one folder under `--write`."""
    out = bench.data.root / "out"
    for kind in ("files", "folders"):
        for count in (4000, 40_000):
            run("rm", "-rf", out)
            run("mkdir", "-p", out / "game")
            with played(out / "game", "--write", out / "upper") as point:
                clock = server_clock(point)
                workload("make", point, kind, count)
                bench.record(f"processor time to make {kind}", f"{count:,}", clock())
    run("rm", "-rf", out)


def texture_pack(folder: Path, count: int) -> None:
    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    side = 2048
    image = b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 6, 0, 0, 0))
    image += chunk(b"IDAT", zlib.compress(bytes((4 * side + 1) * side))) + chunk(b"IEND", b"")
    for number in range(count):
        header = b"!TCO" + struct.pack("<IIBQI", 31, 0xCDBBDA30, 0, number + 1, 1) + b"T"
        write(folder / f"game/assets/{number}.oct", header + struct.pack("<7I9x", 1, 1, 1, 1, 0, 0, 0))
        write(folder / f"mod/assets/{number}.oct.png", image)


def growth(bench: Bench) -> None:
    """Each of these must grow no faster than its job."""
    out = bench.data.root / "out"
    is_refused = ("sh", "-c", '"$@" 2>/dev/null; test $? = 2', "sh", ARCFS)
    for scale in (1, 10):
        run("rm", "-rf", out)
        texture_pack(out, 10 * scale)
        peak = peak_megabytes(ARCFS, "play", "-q", "--strict", out / "game", out / "mod", "--", "true")
        bench.record(f"peak memory to start with {10 * scale} replaced textures", "MB", peak)

        count = 4000 * scale
        (out / "list").write_text("".join(f"missing{number}.zip\n" for number in range(count)))
        milliseconds = timed(*is_refused, "ls", out / "game", "--mods", out / "list")
        bench.record("refuse a list of missing mods", f"{count:,} lines", milliseconds)

        with zipfile.ZipFile(out / "options.zip", "w") as download:
            for number in range(count):
                download.writestr(f"Option {number}/assets/0.oct", b"")
        milliseconds = timed(*is_refused, "play", out / "game", out / "options.zip", "--dry-run")
        bench.record("refuse a zip of options", f"{count:,} options", milliseconds)
    run("rm", "-rf", out)


def love_game(bench: Bench) -> None:
    """From the start of the command until Mr. Rescue has drawn its first screen."""

    def make(folder: Path) -> None:
        (folder / "game").mkdir(parents=True)
        shutil.copy(LOVE_GAME, folder / "game")
        with zipfile.ZipFile(LOVE_GAME) as game:
            write(folder / "mod/config.lua", game.read("config.lua") + b"\n-- modded\n")

    folder = made(bench.data.root / "love-game", make)
    os.environ["ALSOFT_DRIVERS"] = "null"
    game = ("love", folder / "game" / LOVE_GAME.name)
    commands = {"arcfs play": (ARCFS, "play", folder / "game", folder / "mod", "--", *game), DISK: game}
    until_drawn(bench.data.root, *game)
    for name, command in 2 * list(commands.items()):
        bench.record("Mr. Rescue, to its first screen", name, until_drawn(bench.data.root, *command))


PLAY_CASES: dict[str, Callable[[Bench], None]] = {
    "play-disk": against_the_disk,
    "engines": engines,
    "page-cache": page_cache,
    "start": start,
    "making": making,
    "growth": growth,
    "love-game": love_game,
}
