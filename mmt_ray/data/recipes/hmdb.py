"""HMDB51 and its subset J-HMDB, as class folders."""

import re

from mmt_ray.data.recipes.items import Item
from mmt_ray.data.recipes.sources import File, Sources

TYPES = {
    "face": "chew laugh smile talk",
    "face and object": "drink eat smoke",
    "body": "cartwheel clap climb climb_stairs dive fall_floor flic_flac handstand jump pullup pushup run sit situp "
    "somersault stand turn walk wave",
    "body and object": "brush_hair catch draw_sword dribble golf hit kick_ball pick pour push ride_bike ride_horse "
    "shoot_ball shoot_bow shoot_gun swing_baseball sword_exercise throw",
    "body and person": "fencing hug kick kiss punch shake_hands sword",
}
_TYPE_OF = {action: kind for kind, actions in TYPES.items() for action in actions.split()}
_ACTION = f"({'|'.join(_TYPE_OF)})"
_TAGS = re.compile(r"_[a-z]+_[a-z]+_np\d+_[a-z]+_[a-z]+_\d+$")


def clips(sources: Sources) -> list[Item[File]]:
    """The clips, labelled with their action's type and grouped by the video that they were cut from."""
    found = sources.find(rf"/{_ACTION}/([^/]+)\.(?:avi|mp4)", "hmdb")
    if not found:
        raise sources.lacks("HMDB51", "its clips as <action>/<name>.avi. Unpack its .rar files, the inner ones too")
    held_out = {
        (action, name)
        for (action,), file in sources.find(rf"/{_ACTION}_test_split1\.txt", "hmdb|splits").items()
        for name in re.findall(r"^(.+)\.avi\s+2\s*$", file.text(), re.MULTILINE)
    }
    return [
        Item(file, _TYPE_OF[action], (action, name) in held_out, group=_source_video(name, action))
        for (action, name), file in found.items()
    ]


def _source_video(name: str, action: str) -> str:
    """A clip is named <source video>_<action>_<five tags>_<number>, though a few lack the first underscore."""
    return _TAGS.sub("", name).removesuffix(action).rstrip("_").casefold() or name
