"""Generated rooms as a data set, which needs no files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt

from o3d_picasso.data.datasets.base import SPLITS, DatasetSettings, ScanDataset
from o3d_picasso.io import Scan
from o3d_picasso.rooms import CLASS_NAMES, RESOLUTION, Scanner, generate_room


@dataclass(frozen=True)
class RoomSettings(DatasetSettings):
    train_rooms: NonNegativeInt = 200
    val_rooms: NonNegativeInt = 0
    test_rooms: NonNegativeInt = 20
    room_seed: NonNegativeInt = 0
    resolution: Annotated[float, Field(ge=0.01, le=0.2)] = RESOLUTION
    clouds: Annotated[float, Field(ge=0, le=1)] = 0.0  # the share of rooms that come without faces
    furniture: str | None = None  # a folder of Sweet Home 3D's libraries
    scanners: Annotated[tuple[Scanner, ...], Field(min_length=1)] = ("phone",)  # taken in turn
    takes: PositiveInt = 1  # scans of each room


class GeneratedRooms(ScanDataset):
    Settings = RoomSettings
    settings: RoomSettings
    class_names = CLASS_NAMES
    may_repeat_scans = False  # each room has a seed of its own

    def paths(self, split: str) -> list[Path]:
        count = getattr(self.settings, f"{split}_rooms") * self.settings.takes
        return [Path(f"{split}_{number:04}") for number in range(count)]

    def read(self, path: Path) -> Scan:
        split, digits = path.name.split("_")
        number, share = int(digits), self.settings.clouds
        settings = self.settings
        room, take = divmod(number, settings.takes)
        scan = generate_room(
            [settings.room_seed, SPLITS.index(split), room],
            settings.resolution,
            settings.scanners[number % len(settings.scanners)],
            settings.furniture,
            take,
        )
        is_cloud = int((number + 1) * share) > int(number * share)
        return replace(
            scan, faces=None if is_cloud else scan.faces, name=path.name, up="z", unit=1.0
        )

    def reading(self) -> dict[str, Any]:
        keys = "room_seed", "resolution", "clouds", "furniture", "scanners", "takes"
        return {key: getattr(self.settings, key) for key in keys}

    def sources_of(self, path: Path) -> list[Path]:
        return []

    def scan_folders(self) -> list[Path]:
        return []

    def missing(self, split: str) -> str:
        return f"raise dataset.{split}_rooms"
