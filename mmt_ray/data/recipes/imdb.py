"""The Large Movie Review Dataset, aclImdb."""

import re
from collections import Counter

from mmt_ray.data.recipes.items import Item
from mmt_ray.data.recipes.sources import Sources


def reviews(sources: Sources, left_out: Counter[str]) -> list[Item[str]]:
    """The texts, labelled pos or neg. Some occur twice, even across the source's splits; the test copy is kept."""
    found = sources.find(r"/(train|test)/(pos|neg)/(\d+)_\d+\.txt", "imdb")
    if not found:
        raise sources.lacks("IMDB reviews", "aclImdb_v1.tar.gz, or texts as <train|test>/<pos|neg>/<id>_<rating>.txt")
    texts = {file: " ".join(re.sub(r"<br\s*/?>", " ", file.text()).split()) for file in sorted(found.values())}
    distinct: dict[str, Item[str]] = {}
    for (split, label, _), file in sorted(found.items(), key=lambda pair: pair[0][0] != "test"):
        if (text := texts[file]) and text not in distinct:
            distinct[text] = Item(text, label, test=split == "test")
        else:
            left_out["reviews that are empty or repeat another"] += 1
    return list(distinct.values())
