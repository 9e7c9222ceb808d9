"""Reading a stored run's data again.

Up to run format 4, the readers settled ambiguous data by heuristics, and the run did not store
the outcome. Such a run gets the explicit settings that reproduce its label names and its digest.
"""

import collections
import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from csagan_tf.data import cache
from csagan_tf.data.cache import CachedDataset
from csagan_tf.data.config import FULL_RANGE, DataConfig
from csagan_tf.data.errors import AmbiguityError
from csagan_tf.data.readers import sources
from csagan_tf.errors import UserError
from csagan_tf.runs.run_directory import Run

MAX_ATTEMPTS = 200
# What the heuristics chose in some cases where today's conventions choose otherwise.
ALTERNATIVE_SETTINGS: tuple[dict[str, Any], ...] = (
    dict(split=("all",)),
    dict(folders="classes"),
    dict(split_column="none"),
    *(
        dict(tag_separator=mark)
        for mark in ("none", "|", ";", ",", "space", "/", "+", "&", "newline")
    ),
    dict(exclude=("*.[hH][eE][iI][cCfF]",)),
    dict(white_level=FULL_RANGE[1]),
)


def prepare_run_data(run: Run, config: DataConfig) -> tuple[DataConfig, CachedDataset]:
    """Return `config`, made explicit if `run` needs that, and the data that it reads.

    The caller compares the digests: if no settings reproduce the run's, `config` is unchanged.
    """
    if run.has_implicit_data_settings:
        for candidate in itertools.chain([config], _find_candidates(config, run.labels.names)):
            with contextlib.suppress(UserError):
                if (data := cache.prepare_dataset(candidate)).digest == run.digest:
                    return candidate, data
    return config, cache.prepare_dataset(config)


def _find_candidates(config: DataConfig, label_names: Sequence[str]) -> Iterator[DataConfig]:
    """Yield the variants of `config` that give `label_names`, without decoding any image."""
    queue, visited = collections.deque([config]), set[DataConfig]()
    while queue and len(visited) < MAX_ATTEMPTS:
        if (current := queue.popleft()) in visited:
            continue
        visited.add(current)
        choices: Sequence[Any] = ()
        try:
            with contextlib.closing(sources.open_source(sources.resolve_paths(current))) as source:
                names = tuple(source.read().labelled.labels.names)
        except AmbiguityError as error:
            choices = error.choices
            if error.titles is not None:
                choices = [dict(label_columns=c) for c in _find_columns(error.titles, label_names)]
        except UserError:
            pass
        else:
            if names == tuple(label_names):
                yield current
            elif not current.label_columns:  # No column has this title, so the error lists them.
                choices = [dict(label_columns=("\0",))]
        queue.extendleft(dataclasses.replace(current, **choice) for choice in reversed(choices))
        if "\0" not in current.label_columns:
            queue.extend(dataclasses.replace(current, **choice) for choice in ALTERNATIVE_SETTINGS)


def _find_columns(titles: Sequence[str], label_names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """Yield the sets of columns that may have given `label_names`, the most likely first."""

    def is_from_column(name: str, title: str) -> bool:
        return name == title or name.startswith((f"{title}=", f"{title}:"))

    named = [title for title in titles if any(is_from_column(n, title) for n in label_names)]
    if not all(any(is_from_column(name, title) for title in named) for name in label_names):
        # Tags, and the values of a lone `label` column, don't contain their column's title.
        others = [title for title in titles if title and title not in named]
        for count in (1, 2):
            yield from ((*named, *extra) for extra in itertools.combinations(others[:10], count))
    yield tuple(named) or ("none",)
