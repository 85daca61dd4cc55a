"""The kinds of arrival, and what each lets the experiment file say."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from mmt_ray.experiment.section import Section

MAX_FRAMES = 1024


class TableArrival(Section):
    """The columns that become known together, at one step."""

    name: str = Field(min_length=1)
    kind: Literal["table"] = "table"
    columns: list[str] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _ask_for_a_kind(cls, values: Any) -> Any:
        if isinstance(values, dict) and "column" in values:
            raise ValueError("`column` needs a kind, such as text or image. For numbers and categories, list `columns`")
        return values


class MediaArrival(Section):
    """A column whose cells are, or point to, something that becomes a sequence of feature vectors."""

    name: str = Field(min_length=1)
    kind: str
    column: str

    gaps: ClassVar[bool] = False
    """Whether single values may be missing."""

    @property
    def columns(self) -> list[str]:
        return [self.column]


class Pretrained(MediaArrival):
    backbone: str
    """A model on the Hugging Face hub, or a folder that holds one."""
    revision: str | None = None
    """Its branch, tag or commit on the hub. A study and a model record the commit, or a folder's SHA-256."""


class TextArrival(Pretrained):
    backbone: str = "intfloat/e5-small-v2"
    files: bool | None = None
    """Whether the cells name UTF-8 files. By default, whether most end in .txt."""
    prefix: str | None = None
    """Put before each text. By default "query: " for the E5 models, which were trained with it."""
    tokens: int = Field(512, ge=8, le=8192)
    """Later ones are not read."""
    frames: int = Field(1, ge=1, le=MAX_FRAMES)
    """The tokens are averaged in up to this many equal parts."""


class ImageArrival(Pretrained):
    backbone: str = "facebook/dinov2-small"
    size: int = Field(224, ge=28, le=1024)
    """A picture is scaled to this many pixels each way."""
    grid: int = Field(2, ge=1, le=16)
    """The spatial cache gets grid × grid locations of each picture."""


class VideoArrival(ImageArrival):
    frames: int = Field(8, ge=1, le=64)
    """At most this many are taken, evenly spaced."""


class FramesArrival(MediaArrival):
    """A kind that needs no other keys takes these as they are."""

    frames: int = Field(64, ge=1, le=MAX_FRAMES)
    """A longer one is averaged down to this many. A frame of audio is 80 ms."""


class NumbersArrival(FramesArrival):
    """A flat list is one channel over time in a `series`, and one vector in an `array`."""

    channels: list[str] = []
    """The columns to read, where the cells name CSV or Parquet files."""
    time: str | None = None
    """A column of those files to put their rows in order by."""

    gaps: ClassVar[bool] = True


@dataclass(frozen=True)
class Kind:
    """How a column's cells become features. The code is only named here, so that reading a file needs no NumPy."""

    decode: str
    """A function from a Source and the arrival to (frame, location, channel), or else to what `embed` takes."""
    endings: str
    """Of its files, by which `init` knows them."""
    settings: type[MediaArrival] = FramesArrival
    embed: str | None = None
    """A function from the arrival and a list of decoded sources to their features."""
    chunk: int = 32
    """Sources in one task."""
    half: bool = False
    """Whether half precision is enough for the features. It is not for the range of users' own numbers."""
    timed: bool = False
    """Whether a cell may name a part of its file, by #t=START,END."""


KINDS = {
    "text": Kind(
        "mmt_ray.data.media.backbones:decode_text", "txt", TextArrival,
        "mmt_ray.data.media.backbones:embed_texts", half=True,
    ),
    "image": Kind(
        "mmt_ray.data.media.pictures:decode_image", "jpg jpeg png tif tiff webp bmp gif ppm pgm", ImageArrival,
        "mmt_ray.data.media.backbones:embed_pictures", half=True,
    ),
    "video": Kind(
        "mmt_ray.data.media.pictures:decode_video", "mp4 m4v mov avi mkv webm mpg mpeg wmv", VideoArrival,
        "mmt_ray.data.media.backbones:embed_pictures", chunk=2, half=True, timed=True,
    ),
    "audio": Kind(
        "mmt_ray.data.media.sound:decode_sound", "wav flac mp3 ogg oga opus m4a aac aif aiff", half=True, timed=True
    ),
    "series": Kind("mmt_ray.data.media.series:decode_numbers", "csv tsv parquet xlsx", NumbersArrival, chunk=256),
    "array": Kind("mmt_ray.data.media.series:decode_numbers", "npy", NumbersArrival, chunk=256),
}  # fmt: skip


def _by_kind(values: Any) -> Any:
    kind = str(values.get("kind", "table") if isinstance(values, dict) else getattr(values, "kind", "table"))
    if kind != "table" and kind not in KINDS:
        raise ValueError(f"kind should be one of: table, {', '.join(KINDS)}")
    return (KINDS[kind].settings if kind in KINDS else TableArrival).model_validate(values)


AnyMedia = Annotated[SerializeAsAny[MediaArrival], BeforeValidator(_by_kind)]
Arrival = Annotated[SerializeAsAny[TableArrival | MediaArrival], BeforeValidator(_by_kind)]
