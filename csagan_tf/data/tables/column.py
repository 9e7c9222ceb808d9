"""One column of a table: a yes/no attribute, a category, tags, or no candidate for labels."""

import collections
import re
from collections.abc import Collection

import numpy as np

from csagan_tf.data.config import DataConfig
from csagan_tf.data.label_columns import ColumnKind
from csagan_tf.data.tables import cells
from csagan_tf.data.tables.table import Table
from csagan_tf.labels import get_natural_sort_key, normalize_name

YES_WORDS, NO_WORDS = frozenset({"1", "true", "yes"}), frozenset({"0", "-1", "false", "no"})
TICKS = YES_WORDS | {"x", "y", "\u2713", "\u2714"}
MIN_ID_COUNT = 21  # With fewer distinct values, a column holds ids only if none repeats.
FRACTION_OR_DATE = re.compile(r"-?\d*[.,]\d+(e-?\d+)?|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ t].*)?")
# Titles, as `cells.normalize_title` returns them.
LABEL_TITLES = ("label", "class")
BOX_TITLE = re.compile(
    r"b?box(es)?( \w+)?|[xy] ?(min|max|cent(er|re)|\d)|(min|max|cent(er|re)) [xy]"
)
MEASUREMENT_TITLE = re.compile(r"(\w+ )*(age|width|height|weight|area|year|price|w|h)")
TEXT_TITLE = re.compile(r"text|captions?|prompt|description|comments?|notes?")
PERSON_TITLE = re.compile(
    r"\b(patient|person|participant|customer|employee|student|user|owner|author|subject(?= ?[in]))"
    r" ?(id|name|no|number)?$|^(first|last|full|family|given|sur)? ?name$|\be ?mail\b"
)
FOLD_TITLE = re.compile(r"(\w+ )*(k|cv|strat)?folds?( (id|idx|index|no|num|number|\d+))?")


def is_coordinate(title: str, header: list[str]) -> bool:
    is_point = title.lower() in ("x", "y") and {"x", "y"} <= set(map(str.lower, header))
    return is_point or bool(BOX_TITLE.fullmatch(cells.normalize_title(title)))


class Column:
    """Row `i` holds `values[codes[i]]`, where each value has its canonical spelling."""

    def __init__(self, table: Table, index: int, config: DataConfig) -> None:
        self.title, self.is_literal, self._config = table.header[index], table.is_literal, config
        self.key, self.title_words = normalize_name(self.title), cells.normalize_title(self.title)
        self.is_coordinate = is_coordinate(self.title, table.header)
        self.merged_texts: list[str] = []  # Those that are read in another spelling.
        counts = np.bincount(table.cells[:, index])
        texts, codes = table.texts[used := np.flatnonzero(counts)], np.zeros_like(counts, np.int32)
        spellings = self._canonicalize_texts(dict(zip(texts, counts[used].tolist(), strict=True)))
        self.values = sorted(set(spellings.values()), key=get_natural_sort_key)
        indices = {value: index for index, value in enumerate(self.values)}
        codes[used] = [indices[spellings[text]] for text in texts]
        self.codes = codes[table.cells[:, index]]
        self._keys = list(map(normalize_name, self.values))
        self.words = words = set(self._keys) - self._find_missing_words()  # Normalized values.
        self.present_values = [value for value in self.values if normalize_name(value) in words]

        self._is_checkbox = bool(words) and words <= TICKS and "" in self._keys
        is_yes_no = words <= YES_WORDS | NO_WORDS and not {"0", "-1"} <= words
        is_yes_no = is_yes_no or self._is_checkbox or words in ({"y", "n"}, {"t", "f"})
        self.is_boolean = is_yes_no and not self.is_literal
        self.is_nested = {bool(re.match(r"\{|\[ ?[\[{]", w)) for w in words - {"[]"}} == {True}
        is_listed = not config.tag_columns or self.key in map(normalize_name, config.tag_columns)
        self.separator = config.tag_separator if is_listed else "auto"
        self.tag_lists = {} if self.is_boolean else self._split_tags()
        kind: ColumnKind = "tags" if self.tag_lists else "category"
        self.kind: ColumnKind = "attribute" if self.is_boolean else kind
        self.value_labels = list(map(self._get_labels, self.values, self._keys, strict=True))
        self.label_counts = collections.Counter[str]()
        for labels, count in zip(self.value_labels, np.bincount(self.codes).tolist(), strict=True):
            self.label_counts.update(dict.fromkeys(labels or (), count))
        names = [self.title] if self.is_boolean else list(self.label_counts)
        self.labels = sorted(names, key=get_natural_sort_key)

    def _canonicalize_texts(self, counts: dict[str, int]) -> dict[str, str]:
        if self.is_literal:
            return {text: text for text in counts}
        spellings = cells.canonicalize_values(counts, self._config)
        for text, value in spellings.items():
            is_respelled = text != value and not cells.NUMBER.fullmatch(value)
            if is_respelled and normalize_name(text, True) != normalize_name(value, True):
                self.merged_texts.append(text)
        return spellings

    def _find_missing_words(self) -> frozenset[str]:
        """Among numbers or yes and no, `NA` is missing. Among codes such as `EU`, it is a value."""
        names = [value for value in self.values if normalize_name(value) not in cells.MISSING]
        is_typed = all(
            map(cells.NUMBER.fullmatch, {*self._keys} - cells.MISSING - TICKS - NO_WORDS)
        )
        if self.is_literal or (self._config.exact_cells and not is_typed):
            return frozenset({""})
        are_codes = 2 * sum(len(name) == 2 and name[0].isupper() for name in names) >= len(names)
        is_code = are_codes and not is_typed and not {"NA", "Na"}.isdisjoint(self.values)
        return cells.MISSING - {"na"} if is_code else cells.MISSING

    def _split_tags(self) -> dict[str, list[str]]:
        """Return the tags of each present value, if the cells hold several."""
        lists = cells.split_tags(self.present_values, self.separator, self.is_literal)
        spellings = self._canonicalize_texts(collections.Counter(t for row in lists for t in row))
        return {self.present_values[i]: [spellings[t] for t in row] for i, row in enumerate(lists)}

    def _get_labels(self, value: str, key: str) -> Collection[str] | None:
        """Return the labels of `value`, or None for a missing value."""
        if key not in self.words:
            return () if not key and (self._is_checkbox or self.tag_lists) else None
        if self.is_boolean:
            return (self.title,) if key in TICKS | {"t"} else ()
        return set(self.tag_lists[value]) if self.tag_lists else (value,)

    def get_mask(self, words: Collection[str]) -> np.ndarray:
        """Return which rows hold one of the normalized `words`."""
        return np.array([key in words for key in self._keys])[self.codes]

    def get_invalid_mask(self) -> np.ndarray:
        """Return the rows with another word in a column that is mostly yes or no."""
        is_answer = self.get_mask(YES_WORDS | NO_WORDS)
        is_other = ~is_answer & ~self.get_mask(cells.MISSING)
        is_numeric = all(word.lstrip("-").isdigit() for word in self.words)
        is_plain = self.kind == "category" and not (is_numeric or self.is_literal)
        return is_other & (is_plain and 2 * is_other.sum() < is_answer.sum())

    def get_exclusion_reason(self, is_only_column: bool) -> str | None:
        """Return why the column is no candidate for labels, or None if it is one."""
        if not self.words or not self.labels:
            return "it is empty"
        if re.fullmatch(r"|unnamed: \d+", self.key):
            return "it has no title"
        if self.is_coordinate or self.is_nested:
            return "it holds box coordinates" if self.is_coordinate else "it holds nested data"
        if self.is_boolean or self.get_invalid_mask().any():
            return None
        labels = set(map(normalize_name, self.labels))
        is_numeric = all(re.match(r"-?[.\d]", label) for label in labels)
        has_title = MEASUREMENT_TITLE.fullmatch(self.title_words) and not self.is_literal
        if is_numeric and (has_title or any(map(FRACTION_OR_DATE.fullmatch, labels))):
            return "it holds measurements"
        if self.is_literal:
            return None
        is_numbered = all(re.fullmatch(r"(fold ?)?-?\d+", label) for label in labels)
        if is_numbered and FOLD_TITLE.fullmatch(self.title_words):
            return "it holds the folds of a cross-validation"
        count, filled_count = len(labels), self.label_counts.total()
        if count >= MIN_ID_COUNT or TEXT_TITLE.fullmatch(self.title_words):
            holds_ids = 2 * count > filled_count
        else:
            holds_ids = count == filled_count > 2 and not is_only_column
        if holds_ids and self.title_words not in LABEL_TITLES:
            return f"its {count:,} distinct values are ids or free text"
        is_constant = len(self.values) == count == 1
        return "it has only one value" if is_constant and not is_only_column else None

    def may_hold_identities(self) -> bool:
        """Return whether the title names people, or nearly every row has its own value."""
        is_unique = len(self.labels) >= max(0.8 * self.label_counts.total(), 5)
        is_exempt = self.is_boolean or self.is_literal or self.title_words in LABEL_TITLES
        return not is_exempt and bool(is_unique or PERSON_TITLE.search(self.title_words))
