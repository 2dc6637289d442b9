"""The benchmark's lists of models, and the profiles that each is built with."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
SETS = ("tuning", "held_out")

# The least and the greatest batch. TensorRT plans a range differently from a single size.
BATCHES = ((1, 1), (1, 10), (4, 4))


@dataclass(frozen=True)
class Entry:
    source: str
    name: str
    item: tuple[int, ...]
    precision: str

    @property
    def label(self) -> str:
        name = self.name.split("/")[-1]
        return name if self.precision == "fp32" else f"{name}.{self.precision}"

    def built(self, cache: Path) -> Path:
        """The file that TensorRT is given."""
        return cache / "models" / f"{self.label}.onnx"

    def given(self, cache: Path) -> Path:
        """The file that the user has: FP16 is asked for, and converted on the way."""
        label = self.label.removesuffix(".fp16")
        return cache / "models" / f"{label}.onnx"

    def measured(self, cache: Path, least: int, batch: int) -> Path:
        return cache / "measured" / f"{self.label}.{least}-{batch}.json"


def entries(set_name: str) -> list[Entry]:
    found = []
    for line in (HERE / f"{set_name}.txt").read_text().splitlines():
        if not line.startswith("#"):
            model, item, precision = [*line.split(), "fp32"][:3]
            source, name = model.split(":")
            found.append(Entry(source, name, tuple(map(int, item.split("x"))), precision))
    return found
