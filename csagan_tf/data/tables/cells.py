"""The syntax of cells: equivalent spellings of a value, and lists of tags such as `a|b`."""

import ast
import collections
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence

from csagan_tf.data.config import DataConfig
from csagan_tf.labels import normalize_name
from csagan_tf.utils.warning_filters import suppress_warnings

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "?", "-", "#value!", "#ref!"})
STRAY_MARKS = "\0 .,;:!'\"`\u00b4\u2018\u2019\u201c\u201d\u200b\u200e\u200f\ufeff"
NUMBER = re.compile(r"[-+\u2212]?[\d.,]*\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
GROUPED_NUMBER = re.compile(r"-?[1-9]\d{0,2}([,.'\u2019 \u00a0\u202f])\d{3}(\1\d{3})*")
INTEGER = re.compile(r"'?(?:\+|([-\u2212]))?([0-9]{1,30})(?:[.,]0*)?(?:[eE]\+?0+)?")
AMBIGUOUS_SEPARATORS = ("newline", ",", "/", "+", "&", "space")
NAMED_SEPARATORS = dict(auto="[|;]", space=r"\s", newline="\n", comma=",", tab="\t")


def normalize_title(title: str) -> str:
    """Turn `trainA`, `Patient Age` or `part_1` into lower-case words and numbers with spaces."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", title)).lower()


def _canonicalize_numbers(texts: Sequence[str]) -> list[str]:
    """Write `1.0`, `+1` and `'1` as `1`. The column's other cells tell if `1,000` is 1 or 1000."""
    numbers = list(filter(NUMBER.fullmatch, texts))
    decimals = (re.search(r"^-?(?:0|\d{4,})([.,])\d+$|([.,])(?:\d\d?|\d{4,})$", n) for n in numbers)
    decimal_marks = {match[1] or match[2] for match in decimals if match}
    if all("." in number for number in numbers):
        decimal_marks.add(".")

    def canonicalize_number(text: str) -> str:
        grouped = GROUPED_NUMBER.fullmatch(text)
        if grouped and (grouped[2] or grouped[1] not in decimal_marks):
            # `1.250` beside `3` is a fraction, while `1.000` would have been written `1`.
            is_fraction = grouped[1] == "." and not grouped[2] and not text.endswith("000")
            return text if is_fraction else text.replace(grouped[1], "")
        integer = INTEGER.fullmatch(text)
        return "-" * bool(integer[1]) + str(int(integer[2])) if integer else text

    return list(map(canonicalize_number, texts))


def canonicalize_values(counts: Mapping[str, int], config: DataConfig) -> dict[str, str]:
    """Map each text in `counts` to the most frequent spelling of its value."""
    values = dict(zip(counts, _canonicalize_numbers(list(counts)), strict=True))
    keep_case = config.exact_cells and not config.ignore_case
    keys = {text: normalize_name(value, keep_case) for text, value in values.items()}
    known_keys, stripped = set(keys.values()) - MISSING, set()
    for text, key in {} if config.exact_cells else keys.items():
        bare_key = key.strip(STRAY_MARKS)
        if bare_key != key and bare_key in known_keys and not NUMBER.fullmatch(key):
            keys[text] = bare_key
            stripped.add(text)
    spellings: dict[str, str] = {}
    for text in sorted(counts, key=lambda text: (text in stripped, -counts[text], values[text])):
        spellings.setdefault(keys[text], values[text])
    return {text: spellings[key] for text, key in keys.items()}


def _strip_marks(value: str) -> str:
    """Remove accents, markup and punctuation. The marks in `C++`, `A-` and `1-2` stay."""
    text = unicodedata.normalize("NFKD", normalize_name(value))
    text = re.sub(r"[\u0300-\u036f]|</?[a-z]+>|&nbsp;|\x1b\[[\d;]*m", "", text)
    text = re.sub(r"(?<=[a-z]{3})[-+#]$|^[-+#](?=[a-z]{3})|(?<=[a-z])-(?=[a-z])", "", text)
    marks = r"[?*~^|/\\()\[\]" + re.escape(STRAY_MARKS) + "]"
    return re.sub(rf"(?<!\d){marks}|{marks}(?!\d)", "", text)


def find_near_duplicates(counts: Mapping[str, int]) -> list[tuple[str, str]]:
    """Pair each rare value with a frequent one from which it differs only by marks."""
    groups = collections.defaultdict(list)
    for value in sorted(counts, key=lambda value: -counts[value]):
        if normalize_name(value) not in MISSING and not NUMBER.fullmatch(value):
            groups[_strip_marks(value)].append(value)
    return [
        (value, frequent)
        for letters, (frequent, *others) in groups.items()
        for value in others
        if letters and (counts[value] == 1 or 3 * counts[value] <= counts[frequent])
    ]


def _split_cell(value: str, separator: str) -> list[str]:
    pieces = re.split(NAMED_SEPARATORS.get(separator, re.escape(separator)), value)
    return list(filter(None, map(str.strip, pieces)))


def _parse_list(value: str) -> list[str]:
    """Read a list as JSON, Python or NumPy writes it."""
    try:
        items = json.loads(value)
    except ValueError, RecursionError:
        try:
            with suppress_warnings():  # NumPy omits the commas.
                items = ast.literal_eval(re.sub(r"(?<=['\"])\s+(?=['\"])", ",", value))
        except ValueError, SyntaxError, TypeError, RecursionError:
            items = _split_cell(value[1:-1], "," if "," in value else "space")
    return [str(item).strip() for item in items if item != ""]


def is_vector(lists: Sequence[list[str]]) -> bool:
    """Return whether all `lists` have the same length of 2 or more, and hold only numbers."""
    are_numbers = all(NUMBER.fullmatch(item) for items in lists for item in items)
    return are_numbers and len(set(map(len, lists))) == 1 < len(lists[0])


def split_tags(values: Sequence[str], separator: str, is_literal: bool) -> list[list[str]]:
    """Return the tags of each of `values`, or [] if the values are single names."""
    if (separator == "none" and not is_literal) or not values:
        return []
    if all(value[0] + value[-1] == "[]" for value in values):
        lists = list(map(_parse_list, values))
        true, false = {"1", "1.0", "True"}, {"0", "0.0", "False"}
        is_binary = not is_literal and {item for items in lists for item in items} <= true | false
        if is_binary and len(set(map(len, lists))) == 1 < len(lists[0]):  # A multi-hot vector.
            return [[str(i) for i, item in enumerate(items) if item in true] for items in lists]
        return lists
    lists = [_split_cell(value, separator) for value in values]
    return lists if not is_literal and any(len(tags) > 1 for tags in lists) else []


def find_ambiguous_separator(values: Sequence[str]) -> tuple[str, str] | None:
    """Return a mark that may separate tags or be part of names, and a value that has it.

    Tags recur in different positions: alone, first or later. The words of `dark blue`, `dark red`
    and `light blue` do not. With commas, any recurring piece is ambiguous.
    """
    for separator in AMBIGUOUS_SEPARATORS:
        lists = [list(map(normalize_name, _split_cell(value, separator))) for value in values]
        positions = collections.defaultdict(list)
        for pieces in lists:
            for index, piece in enumerate(pieces):
                positions[piece].append("later" if index else "first" if pieces[1:] else "alone")
        for value, pieces in zip(values, lists, strict=True):
            is_shared = separator == "," and any(positions[piece][1:] for piece in pieces)
            if pieces[1:] and (is_shared or all(len(set(positions[p])) > 1 for p in pieces)):
                return separator, value
    return None
