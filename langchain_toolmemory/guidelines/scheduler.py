"""Has calls judged and due tools summarised, and sees that one worker does each."""

import random
import time
from collections.abc import Collection

from langchain_toolmemory.core.call import ToolKey
from langchain_toolmemory.errors import ModelError, UnusableAnswerError, logger, warn_once
from langchain_toolmemory.guidelines.audience import Sharing
from langchain_toolmemory.guidelines.due import RECENT, Backlog, Backlogs, Due, mark_summarized
from langchain_toolmemory.guidelines.learner import Learner
from langchain_toolmemory.guidelines.lines import Line
from langchain_toolmemory.guidelines.publisher import LEARNED
from langchain_toolmemory.guidelines.repository import ToolState
from langchain_toolmemory.llm import TIMEOUT, BudgetedModel
from langchain_toolmemory.recording.call_log import CallLog
from langchain_toolmemory.redaction.scanner import Scanner
from langchain_toolmemory.store.counters import SCRUBS, lease, read_counter
from langchain_toolmemory.store.database import Database

_LEASE = 2 * TIMEOUT
_LONGEST_PAUSE = 900.0
_FAILURES_IN_A_ROW = 3


class Scheduler:
    def __init__(
        self,
        db: Database,
        log: CallLog,
        learner: Learner,
        model: BudgetedModel | None,
        scanner: Scanner,
        sharing: Sharing,
    ) -> None:
        self._sharing = sharing
        self._db, self._log, self._learner, self._model, self._scanner = db, log, learner, model, scanner
        self._repository, self._backlogs = learner.repository, Backlogs(learner.repository)
        self._pause = self._paused_until = 0.0

    def summarize(self, names: Collection[str] | None, due: Due | None, recent: int) -> None:
        """With no `due`, all of them."""
        self._judge(ripe_only=False)
        self._summarize(names, due, recent)

    def work_in_background(self) -> None:
        with self._db.read() as connection:
            due = self._repository.due_for_review(connection, time.time())
        for key in due:
            self._learner.review(key)
        if self._model and time.monotonic() >= self._paused_until:
            self._judge(ripe_only=True)
            self._summarize(None, Due(), RECENT)

    def _judge(self, *, ripe_only: bool) -> None:
        if self._model is None:
            return
        from langchain_toolmemory.guidelines.judge import Judge  # its pydantic models are slow to build

        judge = Judge(self._db, self._log, self._learner, self._model, self._scanner)
        # In a new order each time, so that no caller whose batch always fails is always first.
        waiting, failures = judge.waiting_callers(ripe_only=ripe_only), list[ModelError]()
        random.Random().shuffle(waiting)
        for caller in waiting:
            with lease(self._db, f"judge {self._db.hash(caller or '', 6)}", _LEASE) as held:
                deadline = time.monotonic() + _LEASE - TIMEOUT
                try:
                    judge.judge(caller, lambda: held and time.monotonic() < deadline)  # noqa: B023
                    failures, self._pause = [], 0.0
                except ModelError as error:
                    failures.append(error)
            if len(failures) == min(_FAILURES_IN_A_ROW, len(waiting)):
                self._back_off(failures[-1])
                return

    def _summarize(self, names: Collection[str] | None, due: Due | None, recent: int) -> None:
        with self._db.read() as connection:
            backlogs = self._backlogs.current(connection)
        chosen = sorted(
            key for key, new in backlogs.items() if (names is None or key.name in names) and (not due or due.holds(new))
        )
        if self._model is None:  # nothing slow to do, so the tools' own lock is enough
            self._publish(dict.fromkeys(chosen), due)
            return
        for key in chosen:
            with lease(self._db, f"summary {key}", _LEASE) as held:
                if held:
                    self._write_summary(self._model, key, due, recent)

    def _write_summary(self, model: BudgetedModel, key: ToolKey, due: Due | None, recent: int) -> None:
        from langchain_toolmemory.guidelines.summarizer import summary_lines

        with self._db.read() as connection:
            scrubs = read_counter(self._db, connection, SCRUBS)
            state = self._repository.load(connection, [key])[key]
            calls = self._log.executions(connection, key, recent)
        if due and not due.holds(Backlog.of(state.activity)):  # another worker has just done it
            return
        if not calls or not _needs_writing(state):
            self._publish({key: None}, due)
            return
        try:
            lines = summary_lines(model, self._scanner, state, calls, self._sharing)
        except UnusableAnswerError as error:  # this tool waits until it is due again; the others need not
            warn_once(f"{error} Guidelines keep their last good summary.")
            self._publish({key: None}, due)
        except ModelError as error:
            self._back_off(error)
            self._publish({key: None}, due, mark=False)
        else:
            self._pause = 0.0
            self._publish({key: lines or None}, None, scrubs=scrubs)

    def _publish(
        self,
        summaries: dict[ToolKey, list[Line] | None],
        due: Due | None,
        *,
        mark: bool = True,
        scrubs: int | None = None,
    ) -> None:
        if not summaries:
            return
        with self._db.write() as connection, self._repository.editing(connection, summaries) as states:
            if scrubs not in (None, read_counter(self._db, connection, SCRUBS)):
                return  # the model may have read something that has since been erased
            done = [key for key, state in states.items() if not due or due.holds(Backlog.of(state.activity))]
            for key in done:
                summary = summaries[key]
                states[key].activity.summary = summary or states[key].activity.summary
                self._learner.publisher.update(states[key], now=True, author="model" if summary else LEARNED)
                if mark:
                    mark_summarized(states[key].activity)

    def _back_off(self, error: ModelError) -> None:
        if not self._pause:
            logger.warning("%s Guidelines keep their last good summary.", error)
        self._pause = min(2 * self._pause or 30.0, _LONGEST_PAUSE)
        self._paused_until = time.monotonic() + self._pause


def _needs_writing(state: ToolState) -> bool:
    activity, shown = state.activity, state.guideline
    if activity.invented or (shown and shown.pinned):
        return False
    return activity.calls != activity.summarized_calls or not activity.summary
