"""The conventions for directories: splits, masks, parts of one download, and classes."""

import glob
import re
from collections.abc import Iterable, Sequence

from csagan_tf.data.config import DataConfig
from csagan_tf.data.dataset import LabelledFiles, format_exclusions
from csagan_tf.data.errors import AmbiguityError, Choices
from csagan_tf.data.label_columns import assign_classes
from csagan_tf.data.tables.cells import normalize_title
from csagan_tf.data.tables.splits import ALL, HELD_OUT_WORDS, TRAINING_WORDS
from csagan_tf.errors import format_list
from csagan_tf.utils.file_sources import list_below, list_subdirectories

IMAGE_DIRECTORY = re.compile(r"(?i)images?|imgs?|photos|pictures|rgb")
MASK_WORD = r"masks?|segs?|segmentations?|annotations?|gt|ground ?truths?|labels|trimaps?|depths?"
MASK_SUFFIX = re.compile(rf"(?i)[-_ .]({MASK_WORD})([-_ ]?\d+)?(?=\.[^./]*$)")
# Numbered parts, Google Drive's downloads, and camera rolls.
PART_DIRECTORY = re.compile(
    r"(?i:(.*[-_ ])?(part|shard|batch|chunk|vol|volume|fold|set|subset|data|dataset|archive|"
    r"images?|imgs?|photos|train)[-_ ]?\d+|.*part[-_ ][a-z])|.*-\d{8}T\d{6}Z.*|\d{3}[A-Z_]\w{4}"
)
SPLIT_AFFIX = re.compile(
    r"^(?i:{0})([-_ ]+|(?=[A-Z]))|[-_ ]+(?i:{0})$".format("|".join(TRAINING_WORDS | HELD_OUT_WORDS))
)


def _find_splits(directories: list[str]) -> tuple[list[str], list[str]]:
    """Return the training and the held-out directories among siblings.

    Other words in a name must recur in the opposite split: `testA` beside `trainA` is held out,
    and `test_tube` beside `train_station` is a class.
    """
    training, held_out = dict[str, frozenset[str]](), dict[str, frozenset[str]]()
    for directory in directories:
        words = frozenset(word for word in normalize_title(directory).split() if not word.isdigit())
        if words & (TRAINING_WORDS | HELD_OUT_WORDS):
            split = training if words & TRAINING_WORDS else held_out
            split[directory] = words - TRAINING_WORDS - HELD_OUT_WORDS
    suffixes, held_out_suffixes = set(training.values()), set(held_out.values())
    has_plain_name = frozenset() in suffixes | held_out_suffixes
    if training and held_out and (has_plain_name or suffixes & held_out_suffixes):
        return list(training), list(held_out)
    return [d for d in training if not training[d]], [d for d in held_out if not held_out[d]]


def find_held_out(names: list[str], config: DataConfig) -> list[str]:
    """Return the images in directories outside the split, at any depth."""
    subdirectories, dropped = list_subdirectories(names), tuple[str, ...]()
    for parent, directories in subdirectories.items():
        if config.split == ALL or len(directories) == 1 or parent.startswith(dropped):
            continue
        training, held_out = _find_splits(directories)
        has_classes = any(f"{parent}{name}/" in subdirectories for name in training)
        selected = [name for name in directories if name in config.split]
        if not selected and (not (held_out or has_classes) or training == directories):
            continue
        is_conventional = training and len(training + held_out) == len(directories)
        if not selected and (config.split or not is_conventional):
            others = [name for name in directories if name not in held_out]
            choices = {
                f"read only {', '.join(subset[:5])}": dict(split=(*config.split, *subset))
                for subset in (others, training, *([name] for name in held_out))
                if subset not in ([], directories)
            }
            raise AmbiguityError(
                f"./{parent}{(held_out or training)[0]} may be a split or a class. The "
                f"directories there are: {', '.join(directories[:10])}.",
                choices | {"read every directory": dict(split=ALL)},
            )
        dropped += tuple(f"{parent}{d}/" for d in directories if d not in (selected or training))
    return [name for prefix in dropped for name in list_below(names, prefix)]


def _get_stems(names: Iterable[str], prefix: str = "") -> set[str]:
    """Return `names` without `prefix`, any mask suffix and the extension."""
    return {MASK_SUFFIX.sub("", name.removeprefix(prefix)).rpartition(".")[0] for name in names}


def find_masks(names: list[str], config: DataConfig) -> set[str]:
    """Return `masks/1.png` beside `images/1.png`, and `1_mask.png` beside `1.png`.

    Other directories or files that are named like masks are ambiguous, unless `labels` is given.
    """
    suffixed = set(filter(MASK_SUFFIX.search, names))
    stems = _get_stems(set(names) - suffixed) if suffixed else set()
    masks, patterns = {name for name in suffixed if _get_stems([name]) <= stems}, set[str]()
    for parent, directories in list_subdirectories(names).items():
        images = next(filter(IMAGE_DIRECTORY.fullmatch, directories), None)
        for directory in directories if len(directories) > 1 else ():
            is_mask = re.search(rf"\b({MASK_WORD})\b", normalize_title(directory))
            if not (is_mask or images) or directory == images:
                continue
            prefixes = f"{parent}{directory}/", f"{parent}{images}/"
            mask_stems, image_stems = (_get_stems(list_below(names, p), p) for p in prefixes)
            if is_mask and mask_stems <= image_stems:
                masks.update(list_below(names, prefixes[0]))
            else:
                patterns.add(glob.escape(directory))
    if not patterns and stems:
        matches = filter(None, map(MASK_SUFFIX.search, suffixed - masks))
        patterns = {f"*{re.sub(r'\d+', '*', match[0])}.*" for match in matches}
    if (globs := sorted(patterns)) and not config.labels:
        raise AmbiguityError(
            f"{', '.join(globs)} may be masks or copies of the other images.",
            {"exclude": dict(exclude=(*config.exclude, *globs)), "keep": dict(folders="classes")},
        )
    return masks


def _are_parts(directories: list[str], names: Sequence[str]) -> bool:
    """Return whether `directories` only divide one data set, as `part_1` and `part_2` do."""
    if len({re.sub(r"\d+|(?<=part[-_ ])[a-z]$", "0", name.lower()) for name in directories}) > 1:
        training, held_out = _find_splits(directories)
        are_splits = len(training + held_out) == len(directories)  # With `split`, several remain.
        return are_splits and not any(map(SPLIT_AFFIX.search, directories))
    if not re.fullmatch(r"0[0-9]{4,8}", directories[0]):
        return bool(PART_DIRECTORY.fullmatch(directories[0]))
    # StyleGAN's tool and FFHQ number the images consecutively across their directories.
    if all(re.search(r"/img\d{8}\.\w+$|(\d\d)000/\1\d{3}\.\w+$", name) for name in names):
        return True
    raise AmbiguityError(
        f"The numbered directories, such as {directories[0]}/, may be classes or parts of one set.",
        {"classes": dict(folders="classes"), "no labels": dict(folders="ignore")},
    )


def _name_classes(directories: list[str], config: DataConfig) -> dict[str, str]:
    """Map `trainA` and `trainB` to `A` and `B`, and any other directory to its own name."""
    are_training = all(TRAINING_WORDS & {*normalize_title(d).split()} for d in directories)
    are_splits = are_training or all(_find_splits(directories))
    is_literal = config.folders == "classes" and config.split == ALL
    if is_literal or not (are_splits and all(map(SPLIT_AFFIX.search, directories))):
        return {name: name for name in directories}
    return {name: SPLIT_AFFIX.sub("", name) or name for name in directories}


def read_classes(names: list[str], config: DataConfig) -> LabelledFiles:
    """Find the level at which directories are classes, below any wrappers and parts."""
    paths, notes = {name: name for name in names}, list[str]()  # The unparsed remainder.
    while directories := sorted({p.partition("/")[0] for p in paths.values() if "/" in p}):
        loose_names = [name for name, path in paths.items() if "/" not in path]
        if loose_names and config.folders != "classes":
            patterns = (*config.exclude, *(f"./{glob.escape(name)}" for name in loose_names))
            choices: Choices = {
                "read only the directories, as classes": dict(folders="classes"),
                "read all images without labels": dict(folders="ignore"),
            }
            if len(patterns) <= 20:
                choices = {"exclude those": dict(exclude=patterns)} | choices
            cause = f"There are images beside directories such as {directories[0]}/:"
            raise AmbiguityError(cause + format_list(loose_names, 3), choices)
        notes += format_exclusions(loose_names, "outside the class directories")
        parts = {name: path.split("/", 1) for name, path in paths.items() if "/" in path}
        if directories[1:] and (config.folders == "classes" or not _are_parts(directories, names)):
            classes = _name_classes(directories, config)
            values = [classes[directory] for directory, _ in parts.values()]
            return assign_classes(list(parts), values).with_notes(notes)
        if directories[1:]:
            notes += format_exclusions(directories, "classes, which `folders=classes` would use")
        paths = {name: remainder for name, (_, remainder) in parts.items()}
    return assign_classes(list(paths)).with_notes(notes)
