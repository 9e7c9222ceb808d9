"""JSON tables, and the JSON exports of annotation tools, as records."""

import collections
import urllib.parse
from typing import Any

type Record = dict[str, Any]


def read_records(document: Any) -> tuple[list[Any], bool]:
    """Return the records, and whether the format declares that their values are label names.

    A document is from COCO, Label Studio or StyleGAN, a list of records or pairs, or a mapping.
    """
    if isinstance(document, dict):
        images, pairs = document.get("images"), document.get("labels", "")
        images = images if isinstance(images, list) else []
        if any(isinstance(image, dict) and "file_name" in image for image in images):
            return _read_coco(document), True
        if not isinstance(pairs, list | None):
            document = list(map(list, document.items()))
        elif all(isinstance(p, list) and isinstance(p[-1], int | list) for p in pairs or ()):
            return _read_stylegan(pairs or []), True
        else:
            document = pairs
    if document and isinstance(document[0], dict) and {"data", "annotations"} <= document[0].keys():
        return _read_label_studio(document), True
    are_class_numbers = all(isinstance(item, list) and type(item[-1]) is int for item in document)
    return list(map(_convert_pair, document)), are_class_numbers


def _convert_pair(item: Any) -> Any:
    """Turn `[file, value]` into a record."""
    if not (isinstance(item, list | tuple) and len(item) == 2):
        return item
    return dict(file=item[0]) | (item[1] if isinstance(item[1], dict) else dict(label=item[1]))


def _read_coco(document: Record) -> list[Record]:
    names = {category["id"]: category["name"] for category in document.get("categories") or ()}
    labels = collections.defaultdict(set)
    for annotation in document.get("annotations") or () if names else ():
        for segment in annotation.get("segments_info", [annotation]):  # The panoptic variant.
            labels[annotation["image_id"]].add(str(names[segment["category_id"]]))
    return [
        dict(file=image["file_name"], categories=sorted(labels[image.get("id")]))
        for image in document["images"]
    ]


def _read_stylegan(pairs: list[Any]) -> list[Record]:
    """A label is a class number, a vector of 0 and 1, or a vector of class numbers."""
    values = {value for _, label in pairs if isinstance(label, list) for value in label}
    if values and values <= {0, 1}:
        pairs = [(file, [i for i, bit in enumerate(vector) if bit]) for file, vector in pairs]
    elif values and all(isinstance(value, int | float) and value % 1 == 0 for value in values):
        pairs = [(f, {f"label{i}": int(n) for i, n in enumerate(vector)}) for f, vector in pairs]
    return list(map(_convert_pair, pairs))


def _read_label_studio(tasks: list[Record]) -> list[Record]:
    """Return a record for each completed annotation, with a column for each labelling control."""
    records = []
    for task in tasks:
        for annotation in task["annotations"]:
            if annotation.get("was_cancelled"):
                continue
            labels = collections.defaultdict[str, set[str]](set)
            for result in annotation["result"]:
                for key, values in result.get("value", {}).items():
                    for label in values if key.endswith(("choices", "labels", "taxonomy")) else ():
                        name = "/".join(label) if isinstance(label, list) else label
                        labels[result["from_name"]].add(name)
            url = task["data"].get("image") or next(iter(task["data"].values()))
            file = urllib.parse.unquote(url.rpartition("?d=")[2].partition("?")[0])
            records.append(dict(file=file) | {key: sorted(names) for key, names in labels.items()})
    return records
