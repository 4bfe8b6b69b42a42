"""Parses the boxes of a COCO JSON file."""

from pathlib import Path

from plantkeras.errors import InputError
from plantkeras.sources.boxes.annotation import BoxAnnotation
from plantkeras.sources.boxes.geometry import RawBox
from plantkeras.sources.tables.formats.annotation_exports import parse_json


def parse_coco(path: Path) -> list[BoxAnnotation]:
    """Return the `bbox` and category name of each annotation in the file at `path`."""
    document, annotations = parse_json(path.read_bytes(), path), []
    try:
        images = {str(image["id"]): image for image in document["images"]}
        for image in document["images"]:
            if (other := images[str(image["id"])]["file_name"]) != image["file_name"]:
                raise InputError(
                    f'{path}: "{image["file_name"]}" and "{other}" both have the id {image["id"]}. Renumber one.'
                )
        names = {str(category["id"]): str(category["name"] or "") for category in document.get("categories", ())}
        for number, entry in enumerate(document.get("annotations", ()), 1):
            position, category = f"annotation {entry.get('id', number)}", str(entry["category_id"])
            if (image := images.get(str(entry["image_id"]))) is None:
                raise InputError(
                    f'{path}, {position}: image_id {entry["image_id"]} is not in "images". Export it again.'
                )
            box = RawBox(list(entry.get("bbox") or ()), "xywh", declared_size=(image.get("height"), image.get("width")))
            label = names.get(category, "") if names else category
            is_crowd = entry.get("iscrowd") in (1, "1")
            annotations.append(BoxAnnotation(path, position, str(image["file_name"]), label, box, is_crowd))
    except KeyError as error:
        raise InputError(f"{path} is not a valid COCO file: an object lacks the key {error}.") from error
    except (AttributeError, TypeError, RecursionError) as error:
        raise InputError(f"{path} is not a valid COCO file ({error}). Export it again.") from error
    return annotations
