"""Saving a run so that it can carry on, and catching up with one that was saved.

A file is read again: rows up to the checkpoint are fingerprinted and held out as before, but not
learned. A pipe cannot be, so its held-out rows and its counts are kept with the checkpoint.
So are a topic's, with its offsets.
"""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator
from typing import Any

from ...errors import InputError
from ...evaluation.holdout import LatestRows, RandomRows
from ...evaluation.tested_rows import TestedRows
from ...model import file, handover, state
from ...model.own_test import OwnTest
from ...model.pipeline import Pipeline
from ...model.vote_choice import VoteChoice
from ...notices import Notices
from ...settings import Settings
from ...streams.inputs import size_of
from ...streams.rows import ParsedBatch
from ...streams.source import Source
from ...support import plural, quoted
from ..backtest.handing_over import Leaving
from ..row_counts import RowCounts
from ..startup.outputs import same_file
from . import fingerprint
from .origin import Origin, identity
from .side_file import SideFile


def _kind_of_input(is_live: object, topic: str) -> str:
    return f"the topic {quoted(topic)}" if topic else "a pipe" if is_live else "a file"


def _saved_choice(model: state.ModelState) -> VoteChoice | None:
    settings = model.settings
    is_backtest = settings.prequential and settings.has_late_labels and model.schema.header.time
    has_choice = "vote" in settings.description.uses and not settings.vote
    return model.choice.for_a_file() if model.choice and is_backtest and has_choice else None


class Checkpoints:
    def __init__(
        self,
        source: Source,
        settings: Settings,
        holdout: RandomRows,
        tested: TestedRows | None,
        notices: Notices,
    ) -> None:
        self._settings, self._live, self._holdout = settings, source.live, holdout
        self._topic = source.topic
        if self._topic and settings.save and settings.shuffle:
            raise InputError("--shuffle cannot go with --save for a topic: offsets need its order")
        self._notices, self._has_resized = notices, False
        sizes = [size_of(file) for file in source.files if settings.save and not source.live]
        self._sizes = [size for size in sizes if size is not None]
        self._fingerprint = self._expected = 0
        self.path, self._held = str(settings.save), SideFile(holdout.spool.file)
        self._tested = SideFile(tested.file) if tested and settings.prequential else None
        self._owns_its_file, self._mode = settings.resume, 0
        self._latest: LatestRows | None = None
        # Held-out rows with a history's features cannot be made again by reading the input.
        self.keeps_held_rows = False
        self.replay_until = 0  # Rows before this one have been learned already.

    @property
    def _held_path(self) -> str:
        return f"{self.path}.held"

    @property
    def _tested_path(self) -> str:
        return f"{self.path}.tested"

    def resume(self, origin: Origin) -> RowCounts:
        """The counts to go on from."""
        assert origin.run is not None
        run = origin.run
        with file.blamed_on(origin.path):
            then = _kind_of_input(run.get("live"), run["kafka"]["topic"] if "kafka" in run else "")
        now = _kind_of_input(self._live, self._topic.address.topic if self._topic else "")
        if then != now:
            raise InputError(
                f"cannot resume {origin.path}: it was learned from {then}, not {now}. Train it "
                "further with --from-model"
            )
        with file.blamed_on(origin.path):
            if self._topic:
                self._topic.position.restore(run["kafka"])
            position, sizes = int(run["position"]), run["sizes"]
            tested = [int(run["tested"][at]) for at in (0, 1)] if "tested" in run else None
            held = tuple(map(int, run["held"] if self._live else run.get("held", ())))
            if self._live:
                counts = RowCounts(**run["row_counts"])
                position = counts.n_read
                for warning in run.get("warnings", []):  # The pipe's first rows do not come again.
                    self._notices.warn(str(warning))
            else:
                self.replay_until, self._expected = position, int(run["fingerprint"])
        of_what = " of the input" if self._live else ""
        self._notices.inform(f"resuming {origin.path} after row {position:,}{of_what}")
        if self._live and self._settings.shuffle and run.get("seconds") is not None:
            self._notices.warn(
                "the pipe was shuffled, so the rows that were learned are not its first ones"
            )
        if (
            self._settings.has_late_labels
            and self._settings.prequential
            and not self._settings.has_endless_labels
            and run.get("seconds") is None
        ):
            self._notices.warn(
                "the run had finished, so the labels that it held back are already learned"
            )
        if self._tested:
            self._restore_tested(self._tested, tested)
        if held:
            self._restore_held(*held)
        if not self._live:
            self._has_resized = sizes != self._sizes
            return RowCounts()
        return counts

    @property
    def may_go_on(self) -> bool:
        """Whether a finished run may be resumed with rows that are yet to come."""
        settings = self._settings
        return bool(self._topic or (self._live and (settings.resume or settings.checkpoint_every)))

    def latest_rows(self, run: dict[str, Any]) -> LatestRows:
        """The hold-out of a time split. A finished run has learned the rows that it held out."""
        is_replayed = not run or (not self._live and run["seconds"] is not None)
        self._latest = LatestRows(self._settings, 0 if is_replayed else int(run["position"]))
        if not is_replayed:
            self._latest.restore(run.get("latest_rows", b""))
        return self._latest

    def follow(self, parsed: ParsedBatch, position: int) -> None:
        """Take note of usable rows from `position` on, whether or not they are learned."""
        if self._settings.save is None or self._live:
            return
        has_weights = self._settings.weight is not None
        self._fingerprint = fingerprint.advance(self._fingerprint, parsed, position, has_weights)
        if position + len(parsed) == self.replay_until:
            if self._fingerprint != self._expected:
                raise self.other_input("its rows differ from those")
            if self._has_resized:
                self._notices.warn(
                    "the input has changed since the checkpoint, but not in the rows learned"
                )

    def other_input(self, how: str) -> InputError:
        advice = "start afresh, or use --from-model"
        if self._settings.from_model:
            advice = "train the model further on it"
        return InputError(
            f"cannot resume {self._settings.save}: this is not the same input, since {how} that "
            f"were learned. Leave out --resume to {advice}"
        )

    def save(
        self,
        pipeline: Pipeline,
        counts: RowCounts,
        own: dict[str, Any],
        finished: bool,
        test: OwnTest | None,
        leaving: Leaving | None,
    ) -> None:
        """A finished run's file has no times in it, so the same run always gives the same bytes."""
        settings = self._settings
        model, seconds = pipeline.snapshot()
        run: dict[str, Any] = {
            "settings": identity(pipeline.settings),
            "live": self._live,
            "position": counts.n_used,
            "fingerprint": self._fingerprint,
            "sizes": self._sizes,
            "seconds": None if finished else seconds,
            **own,
        }
        may_resume = not finished or settings.resume or settings.checkpoint_every or self._topic
        if self._tested and may_resume:
            run["tested"] = self._tested.keep(self._tested_path)
        if self._topic:
            run["kafka"] = self._topic.state(counts.n_read)
        if self._live or self.keeps_held_rows:
            run["held"] = [0, 0, 0]
            if may_resume:
                run["held"] = [self._holdout.n_held, *self._held.keep(self._held_path)]
        if self._live:
            warnings = self._notices.warnings
            run["warnings"] = [text for text in warnings if text.startswith("column ")]
            if self._latest and not finished:
                run["latest_rows"] = self._latest.state()
            run["row_counts"] = dataclasses.asdict(counts)
        if settings.from_model:
            run["goes_on"] = True
        if ttl := own.get("label_ttl"):
            model = model._replace(settings=dataclasses.replace(model.settings, label_ttl=ttl))
        with self._handing_over(leaving, run), file.replacing(self.path, self._mode) as out:
            file.write(
                out, state.encode(model._replace(choice=_saved_choice(model), own_test=test), run)
            )
        self._owns_its_file = True

    @contextlib.contextmanager
    def _handing_over(self, leaving: Leaving | None, run: dict[str, Any]) -> Iterator[None]:
        """Around the saving of the model."""
        if not leaving:
            yield
            handover.remove(self.path)
            return
        run["handover"] = {"mark": (mark := leaving.mark(run)), "n_waiting": leaving.n_waiting}
        with handover.replacing(self.path, leaving.records(mark)):
            yield
        self._notices.inform(
            f"{handover.path_beside(self.path)} has the {plural(leaving.n_waiting, 'row')} "
            "whose labels may yet come. Keep it beside the model, to go on learning from there"
        )

    def step_aside(self, n_rows: int) -> bool:
        """Before an unfinished run is saved: take another name if a model has this one."""
        if self._owns_its_file or not file.start_of(own := self.path):
            return False
        names = (f"{own}.rescued{f'.{n}' if n > 1 else ''}" for n in itertools.count(1))
        self.path = next(name for name in names if self._may_take(name, n_rows))
        self._mode = os.stat(own).st_mode
        return True

    def _may_take(self, path: str, n_rows: int) -> bool:
        """Whether the name is free, or has a part that is no longer than this one."""
        if not os.path.lexists(path):
            return not any(os.path.lexists(f"{path}.{x}") for x in ("held", "tested", "waiting"))
        if same_file(path, self._settings.from_model or ""):
            return False
        try:
            run = file.read(path)["run"]
            return run["seconds"] is not None and int(run["position"]) <= n_rows
        except (InputError, LookupError, TypeError):
            return False

    def _restore_held(self, n_held: int, n_bytes: int, crc: int) -> None:
        if not self._held.restore(self._held_path, n_bytes, crc):
            raise InputError(
                f"cannot resume: {self._held_path}, which has the held-out rows, is missing or "
                "damaged. Train the model further with --from-model"
            )
        self._holdout.n_held = n_held

    def _restore_tested(self, tested: SideFile, kept: list[int] | None) -> None:
        if kept is None:
            self._notices.warn("--predictions will have only the rows after the checkpoint")
        elif not tested.restore(self._tested_path, *kept):
            raise InputError(
                f"cannot resume: {self._tested_path}, which has the predictions so far, is "
                "missing or damaged. Leave out --predictions to do without them"
            )
