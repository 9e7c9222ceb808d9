"""Label names, the combinations that occur, and conditions written by name."""

import collections
import dataclasses
import functools
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from csagan_tf.errors import UserError, format_close_matches

MAX_LABELS = 5000
ANY = -1  # In a condition: this label is sampled from the training set.
YES = frozenset({"1", "true", "yes", "y", "t", "on"})
NO = frozenset({"0", "-1", "false", "no", "n", "f", "off"})


def normalize_name(name: str, keep_case: bool = False) -> str:
    """Return `name` as it is compared: letter case, and spaces for underscores, don't matter."""
    text = unicodedata.normalize("NFKC", name)
    text = text if keep_case else text.casefold()
    return re.sub(r" ?([=,]) ?", r"\1", " ".join(text.replace("_", " ").split()))


def disambiguate_names(names: Sequence[str]) -> list[str]:
    """Spell out the case of names that differ by nothing else: `a_lower` and `A_upper`."""
    counts, seen = collections.Counter(map(normalize_name, names)), collections.Counter[str]()

    def add_case_suffix(name: str) -> str:
        name += "_lower" if name.islower() else "_upper" if name.isupper() else "_mixed"
        seen[key := normalize_name(name)] += 1
        return name + (str(seen[key]) if seen[key] > 1 else "")

    return [add_case_suffix(name) if counts[normalize_name(name)] > 1 else name for name in names]


def get_natural_sort_key(name: str) -> tuple[list[str | int], str]:
    """Return a sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]{1,18})", normalize_name(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def find_unique_rows(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `index` and `inverse` of `np.unique` for rows, which it compares as bytes."""
    keys = np.ascontiguousarray(matrix).view(f"V{matrix[0].nbytes}")[:, 0]
    return np.unique(keys, return_index=True, return_inverse=True)[1:]


def check_label_count(count: int) -> None:
    if count > MAX_LABELS:
        raise UserError(f"The data has {count:,} labels, and the limit is {MAX_LABELS:,}.")


@dataclasses.dataclass(frozen=True, eq=False)
class Labels:
    """The distinct rows of a data set's labels, and how many images have each.

    Labels with the same non-empty entry in `groups` are the exclusive values of one category.
    """

    names: tuple[str, ...]
    combinations: np.ndarray  # uint8 [R,K]
    counts: np.ndarray  # int64 [R]
    groups: tuple[str, ...] = ()  # [K]: `colour` for `colour=red`. Default: "" for every label.

    def __post_init__(self) -> None:
        check_label_count(len(self.names))
        object.__setattr__(self, "groups", tuple(self.groups) or ("",) * len(self.names))
        if len(self.groups) != len(self.names) or not all(isinstance(g, str) for g in self.groups):
            raise UserError(
                f"`label_groups` must hold one string for each of the {len(self.names)} labels. "
                f"Received: {self.groups!r:.80}"
            )
        for index, name in enumerate(self.names):
            other = self._indices_by_name[normalize_name(name)]
            if other != index:
                raise UserError(
                    f"The labels {name!r} and {self.names[other]!r} are not distinct: letter "
                    "case, spaces and underscores are ignored. Merge them or rename one."
                )

    @classmethod
    def from_table(
        cls, names: Sequence[str], table: np.ndarray, rows: np.ndarray, groups: Sequence[str] = ()
    ) -> tuple[Labels, np.ndarray]:
        """Summarise images whose labels are `table[rows]`. Also return each one's combination."""
        used, rows = np.unique(rows, return_inverse=True)
        first, distinct = find_unique_rows(np.packbits(np.pad(table[used], [(0, 0), (0, 1)]), 1))
        rows = distinct[rows].astype(np.int32)
        combinations = table[used[first]].astype(np.uint8)
        return cls(tuple(names), combinations, np.bincount(rows), tuple(groups)), rows

    @functools.cached_property
    def _indices_by_name(self) -> dict[str, int]:
        return {normalize_name(name): index for index, name in enumerate(self.names)}

    @functools.cached_property
    def values(self) -> tuple[str, ...]:
        """The names without their group: `red` for `colour=red`."""
        pairs = zip(self.names, self.groups, strict=True)
        return tuple(name.removeprefix(f"{group}=") if group else name for name, group in pairs)

    @functools.cached_property
    def _indices_by_value(self) -> dict[str, list[int]]:
        indices = collections.defaultdict(list)
        for index, value in enumerate(self.values):
            indices[normalize_name(value)].append(index)
        return dict(indices)

    def match_labels(self, other: Labels) -> np.ndarray:
        """Return, for each label, the index of the same label in `other`, or -1.

        A value that is unique on both sides matches with or without its group, so `daisy` matches
        `label=daisy`. Values of two different groups match only if both sides are classes.
        """
        keys = map(normalize_name, self.names)
        indices = np.array([other._indices_by_name.get(key, -1) for key in keys], int)
        for value, [index, *duplicates] in self._indices_by_value.items():
            matches = other._indices_by_value.get(value, [])
            if indices[index] < 0 and not duplicates and len(matches) == 1:
                have_groups = self.groups[index] and other.groups[matches[0]]
                if not have_groups or (self.is_multiclass and other.is_multiclass):
                    indices[index] = matches[0]
        return indices

    @functools.cached_property
    def is_multiclass(self) -> bool:
        return len(self.names) > 1 and bool((self.combinations.sum(1) == 1).all())

    @functools.cached_property
    def totals(self) -> np.ndarray:
        """The number of images with each label."""
        return np.einsum("r,rk->k", self.counts, self.combinations)

    @property
    def frequencies(self) -> np.ndarray:
        return self.totals / self.counts.sum()

    def format_summary(self) -> str:
        if not self.names:
            return "no labels"
        if self.is_multiclass:
            return f"{len(self.names):,} classes"
        sizes = collections.Counter(self.groups)
        count, parts = sizes.pop("", 0), []
        if total := sizes.total():
            noun = "categories" if len(sizes) > 1 else "category"
            parts.append(f"{len(sizes):,} {noun} with {total:,} value{'s' * (total > 1)}")
        return " and ".join(parts + [f"{count:,} attribute{'s' * (count > 1)}"] * bool(count))

    def sample_stratified(self, count: int) -> np.ndarray:
        """Return `count` label rows in the data's proportions."""
        positions = (np.arange(count) + 0.5) / count * self.counts.sum()
        return self.combinations[np.searchsorted(np.cumsum(self.counts), positions)]

    def get_exclusive_indices(self, index: int) -> list[int]:
        """Return the labels that are mutually exclusive with label `index`."""
        if self.is_multiclass:
            return [i for i in range(len(self.names)) if i != index]
        group = self.groups[index]
        return [i for i, other in enumerate(self.groups) if group and other == group and i != index]

    def make_condition(self, index: int) -> np.ndarray:
        """Return the condition that names label `index` alone."""
        condition = np.full(len(self.names), ANY, np.int32)
        condition[self.get_exclusive_indices(index)], condition[index] = 0, 1
        return condition

    def parse_condition(self, text: str | None) -> np.ndarray:
        """Turn `Male,Smiling=0` into `[K]` of 1, 0 and `ANY`."""
        condition = np.full(len(self.names), ANY, np.int32)
        terms = [term for term in normalize_name(text or "").split(",") if term]
        if terms and not self.names:
            raise UserError(f"A model without labels takes no condition. Received: {text!r}")
        while terms:
            for length in range(len(terms), 0, -1):  # A name may itself hold commas.
                if match := self._find_label(",".join(terms[:length])):
                    break
            else:
                raise UserError(self._format_unknown_label(terms[0]))
            del terms[:length]
            index, value = match
            exclusive = self.get_exclusive_indices(index) if value else []
            settings = {index: value} | dict.fromkeys(exclusive, 0)
            if any(condition[i] == 1 - v for i, v in settings.items()):
                raise UserError(
                    f"In the condition {text!r}, {self.names[index]} contradicts an earlier "
                    "term. An image has one class, and one value of each label."
                )
            condition[list(settings)] = list(settings.values())
        for index in np.flatnonzero(condition == 0).tolist():
            group = [index, *self.get_exclusive_indices(index)]
            # Every value of a category may be 0 only if some image has none.
            is_all_zero = len(group) > 1 and not condition[group].any()
            if is_all_zero and self.combinations[:, group].any(1).all():
                raise UserError(f"The condition {text!r} rules out every value of a label.")
        return condition

    def _find_label(self, term: str) -> tuple[int, int] | None:
        name, _, value = term.rpartition("=")
        candidates = [(term, 1)] + ([(name, int(value in YES))] if value in YES | NO else [])
        for name, bit in candidates:
            if name in self._indices_by_name:
                return self._indices_by_name[name], bit
            if len(indices := self._indices_by_value.get(name, [])) == 1:  # `red`: `colour=red`.
                return indices[0], bit
        return None

    def _format_unknown_label(self, term: str) -> str:
        name, _, value = term.rpartition("=")
        if name in self._indices_by_name:
            return f"The condition {term!r} has the value {value!r}. Use 1 or 0."
        nearest = format_close_matches(term, self.names)
        return f"There is no label {term!r}. The nearest are: {nearest}."

    def has_match(self, condition: np.ndarray) -> bool:
        """Return whether any training image satisfies `condition`."""
        specified = condition != ANY
        return bool((self.combinations[:, specified] == condition[specified]).all(1).any())

    def format_condition(self, condition: np.ndarray) -> str:
        """Return the shortest condition that `parse_condition` reads as `condition`."""
        ones = np.flatnonzero(condition == 1).tolist()
        implied = {other for index in ones for other in self.get_exclusive_indices(index)}
        indices = [index for index in np.flatnonzero(condition != ANY) if index not in implied]
        return ",".join(self.names[i] + ("" if condition[i] else "=0") for i in indices)

    def format_labels(self, row: np.ndarray) -> str:
        """Return the names of the labels that are 1 in `row`."""
        return ", ".join(self.names[index] for index in np.flatnonzero(row == 1))
