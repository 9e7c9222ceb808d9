"""Reloads the model of a run that is still training."""

import contextlib
import threading
from collections.abc import Callable
from pathlib import Path

from csagan_tf.errors import UserError
from csagan_tf.inference import loading
from csagan_tf.inference.explore.handlers import ExploreService
from csagan_tf.inference.model import Model
from csagan_tf.runs import checkpoints


class CheckpointReloader:
    """Holds the `service` of a run's latest or best checkpoint. Other models never change."""

    def __init__(
        self, model: Model, checkpoint: str, create_service: Callable[[Model], ExploreService]
    ) -> None:
        self._checkpoint, self._create_service = checkpoint, create_service
        self.service = create_service(model)
        self.run_dir = model.run_dir if checkpoint in ("latest", "best") else None
        self._fingerprint: list[tuple[Path, int]] = []
        self._lock = threading.Lock()

    def reload_if_changed(self) -> None:
        """Return at once. The previous service is in use until a new one has loaded."""
        if self.run_dir and not self._lock.locked():
            threading.Thread(target=self._reload_service, args=[self.run_dir], daemon=True).start()

    def _reload_service(self, run_dir: Path) -> None:
        with self._lock, contextlib.suppress(UserError, OSError):
            files = checkpoints.list_checkpoints(run_dir)[:1]
            if self._checkpoint == "best":
                files = [checkpoints.get_best_path(run_dir)]
            fingerprint = [(file, file.stat().st_mtime_ns) for file in files]
            if fingerprint != self._fingerprint:
                model = Model(*loading.load_snapshot(run_dir, self._checkpoint))
                if self._fingerprint or model.step != self.service.model.step:
                    self.service = self._create_service(model)
                self._fingerprint = fingerprint
