"""This process's role in the cluster that `TF_CONFIG` describes."""

import dataclasses
import json
import os

from csagan_tf.errors import UserError


@dataclasses.dataclass(frozen=True)
class ClusterRole:
    worker_count: int = 1
    is_chief: bool = True

    @classmethod
    def from_environment(cls) -> ClusterRole:
        if not (text := os.environ.get("TF_CONFIG")):
            return cls()
        try:
            description = json.loads(text)
            cluster, task = (
                description["cluster"],
                (description["task"]["type"], int(description["task"]["index"])),
            )
            tasks = [
                (kind, index)
                for kind in ("chief", "worker")
                for index in range(len(cluster.get(kind, ())))
            ]
            return cls(len(tasks), tasks.index(task) == 0)
        except ValueError, KeyError, TypeError, AttributeError:
            raise UserError(
                'TF_CONFIG must look like {"cluster": {"worker": ["a:2222", "b:2222"]}, '
                '"task": {"type": "worker", "index": 0}}.'
            ) from None
