"""The data sets, and each contender's uncompressed image of them. All is made once, and kept."""

import json
import random
import shutil
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from machine import ARCFS, WORKLOAD, run
from packs import write_vpk

NEVERBALL = Path("/usr/share/games/neverball")


def made(path: Path, make: Callable[[Path], object]) -> Path:
    done = path.with_name(path.name + ".done")
    if not done.exists():
        run("rm", "-rf", path)
        make(path)
        done.touch()
    return path


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def small_paths() -> list[str]:
    return [f"set{at // 800:02}/dir{at // 40:03}/file{at:05}.oct" for at in range(20_000)]


def fill(folder: Path, paths: list[str], seed: int) -> None:
    generator = random.Random(seed)
    for path in paths:
        write(folder / path, generator.randbytes(generator.randint(1024, 32 * 1024)))


def fill_text(folder: Path) -> None:
    generator = random.Random(5)
    words = ["".join(generator.choices("etaoinshrdlu_0123", k=generator.randint(2, 10))) for _ in range(3000)]
    for path in small_paths():
        write(folder / path, " ".join(generator.choices(words, k=generator.randint(150, 4500))).encode())


def fill_mods(folder: Path) -> None:
    """Every other one is a zip. Each has ten files of S, in a wrapper folder."""
    for number in range(1000):
        mod = folder / f"mod{number}"
        fill(mod / f"Mod-{number}", small_paths()[number * 20 :][:10], number)
        if number % 2:
            run("zip", "-qr", f"{mod}.zip", ".", cwd=mod)
            shutil.rmtree(mod)


def fill_tables(folder: Path) -> None:
    """A game with a JSON file of 1 MB, and 50 mods that each change it and format it in their own way."""
    items = [{"id": at, "name": f"item {at}", "price": at / 4, "tags": ["a", "b"]} for at in range(7700)]
    write(folder / "game/data/items.json", json.dumps(items, indent=2).encode())
    for number in range(50):
        changed = [*items, {"id": 10_000 + number}]
        changed[number * 100] = {**items[number * 100], "price": -1}
        write(folder / f"mods/{number}/data/items.json", json.dumps(changed, indent=2 + number % 2).encode())


def fill_large(folder: Path) -> None:
    for number in range(4):
        generator = random.Random(number)
        write(folder / f"large{number}.oct", b"".join(generator.randbytes(1 << 20) for _ in range(256)))


def fill_textures(folder: Path) -> None:
    """5,000 Polyphase textures, of 32 to 256 pixels a side."""
    generator = random.Random(7)
    for at, path in enumerate(small_paths()[:5000]):
        side = 32 << at % 4
        header = b"!TCO" + struct.pack("<IIBQI", 31, 0xCDBBDA30, 0, at + 1, 1) + b"T"
        write(folder / path, header + struct.pack("<7I5x", side, side, 1, 1, 0, 0, 0) + generator.randbytes(4 * side * side))


def fill_million(folder: Path) -> None:
    """Files of 32 bytes, which take no blocks."""
    for at in range(1_000_000):
        inner = folder / f"assets/d{at // 100:05}"
        if at % 100 == 0:
            inner.mkdir(parents=True)
        with open(inner / f"file{at:07}.oct", "wb") as file:
            file.truncate(32)


def fill_layers(folder: Path) -> None:
    for layer in range(200):
        for at in range(500):
            write(folder / f"mod{layer:03}/dir{at // 50}/file{layer * 250 + at:05}.oct", b"x" * 100)


@dataclass(frozen=True)
class Contender:
    name: str
    extension: str
    # Makes the image, given the folder and the image's path.
    make: Callable[[Path, Path], object]
    # Mounts it, given the image and the mount point after these words.
    command: tuple[object, ...]

    def image(self, folder: Path) -> Path:
        if not self.extension:
            return folder
        return made(folder.with_suffix(self.extension), lambda image: self.make(folder, image))


def arcfs(form: str) -> Contender:
    def make(folder: Path, image: Path) -> None:
        run(ARCFS, "pack", folder, image, "--all", "--format", form)

    return Contender(f"arcfs {form}", f".{form}", make, (ARCFS, "mount"))


CECAL, PAK, VOLUME = map(arcfs, ("cecal", "pak", "volume"))
PCK = Contender("arcfs pck", ".pck", lambda folder, image: run(ARCFS, "pack", folder, image, "--godot", "4.3"), (ARCFS, "mount"))
VPK = Contender("arcfs vpk", ".vpk", write_vpk, (ARCFS, "mount"))
SQUASHFUSE = Contender(
    "squashfuse_ll",
    ".squashfs",
    lambda folder, image: run("mksquashfs", folder, image, "-noI", "-noD", "-noF", "-noX", "-no-fragments", "-no-xattrs"),
    ("squashfuse_ll",),
)
FUSE_ZIP = Contender(
    "fuse-zip",
    ".zip",
    lambda folder, image: run("zip", "-0qr", image, ".", cwd=folder),
    ("fuse-zip", "-r", "-o", "kernel_cache,entry_timeout=3600,attr_timeout=3600,negative_timeout=3600"),
)
RATARMOUNT = Contender(
    "ratarmount",
    ".tar",
    lambda folder, image: run("tar", "cf", image, "-C", folder, "."),
    ("ratarmount", "-o", "kernel_cache,entry_timeout=3600,attr_timeout=3600,negative_timeout=3600"),
)
EROFS = Contender("erofs", ".erofs", lambda folder, image: run("mkfs.erofs", image, folder), (WORKLOAD, "mount-erofs"))
FOLDER = Contender("folder", "", lambda folder, image: None, ("mount", "--bind"))
EROFSFUSE = Contender("erofsfuse", ".erofs", EROFS.make, ("erofsfuse",))
CONTENDERS = [CECAL, PAK, VOLUME, SQUASHFUSE, EROFSFUSE, FUSE_ZIP, RATARMOUNT, EROFS, FOLDER]


@dataclass(frozen=True)
class Data:
    root: Path

    def small(self) -> Path:
        return made(self.root / "S", lambda folder: fill(folder, small_paths(), 1))

    def text(self) -> Path:
        return made(self.root / "T", fill_text)

    def deflated(self) -> Path:
        return made(self.root / "T.zip", lambda file: run("zip", "-qr", file, ".", cwd=self.text()))

    def solid(self) -> Path:
        return made(self.root / "T.7z", lambda file: run("7z", "a", "-mx3", "-ms=4g", file, ".", cwd=self.text()))

    def shuffled_paths(self) -> Path:
        return made(self.root / "shuffled", lambda file: file.write_text("\n".join(random.Random(6).sample(small_paths(), 20_000))))

    def mods(self) -> Path:
        return made(self.root / "mods", fill_mods)

    def tables(self) -> Path:
        return made(self.root / "tables", fill_tables)

    def large(self) -> Path:
        return made(self.root / "L", fill_large)

    def game(self) -> Path:
        return made(self.root / "game", lambda folder: shutil.copytree(NEVERBALL, folder, ignore_dangling_symlinks=True))

    def volume_game(self) -> Path:
        """An NWBLot game whose volume holds S, and L twice."""

        def make(folder: Path) -> None:
            again = self.root / "again"
            run("rm", "-rf", again)
            again.mkdir()
            (again / "again").symlink_to(self.large())
            run(ARCFS, "pack", self.small(), folder / "res", "--overlay", self.large(), "--overlay", again, "--all", "--format", "volume")

        return made(self.root / "volume-game", make)

    def godot_game(self) -> Path:
        """A Godot game whose pack holds the same."""
        source = self.volume_game() / "res"
        return made(self.root / "godot-game", lambda folder: run(ARCFS, "pack", source, folder / "game.pck", "--godot", "4.3"))

    def overlay(self) -> Path:
        return made(self.root / "overlay", lambda folder: fill(folder, random.Random(2).sample(small_paths(), 1000), 3))

    def layers(self) -> list[Path]:
        return sorted(made(self.root / "layers", fill_layers).iterdir())

    def random_paths(self) -> Path:
        return made(self.root / "paths", lambda file: file.write_text("\n".join(random.Random(4).sample(small_paths(), 5000))))

    def next_build(self) -> Path:
        """S as a cecal, with other content in a hundredth of its files."""
        edits = made(self.root / "edits", lambda folder: fill(folder, small_paths()[::100], 9))
        return made(self.root / "next.cecal", lambda file: run(ARCFS, "pack", CECAL.image(self.small()), file, "--overlay", edits))

    def textures(self) -> Path:
        return made(self.root / "textures", fill_textures)

    def million(self) -> Path:
        return made(self.root / "million", fill_million)

    def installed_game(self) -> Path:
        """Neverball as a download would lie, with a mod beside it."""

        def make(folder: Path) -> None:
            shutil.copytree(self.game(), folder / "game/data")
            shutil.copy("/usr/games/neverball", folder / "game")
            write(folder / "mod/data/textures/mtrl/turf-green.jpg", (NEVERBALL / "textures/mtrl/turf-green-dark.jpg").read_bytes())

        return made(self.root / "installed", make)

    def index(self, form: str, count: int) -> Path:
        return made(self.root / f"index-{form}-{count}.bin", lambda file: run(WORKLOAD, "generate", form, count, file))
