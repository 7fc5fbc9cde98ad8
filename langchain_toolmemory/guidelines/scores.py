"""Stores how useful a call was, as a user or the judge says, and passes that on to what was learned from it."""

from collections.abc import Sequence

from msgspec.structs import replace
from sqlalchemy import Connection

from langchain_toolmemory.core.call import Call
from langchain_toolmemory.core.caller import safe_name
from langchain_toolmemory.errors import InputError
from langchain_toolmemory.guidelines.learner import Learner
from langchain_toolmemory.recording.call_log import CallLog
from langchain_toolmemory.store.database import Database


class Scores:
    def __init__(self, db: Database, log: CallLog, learner: Learner) -> None:
        self._db, self._log, self._learner = db, log, learner

    def feedback(self, call_id: str, score: float) -> None:
        with self._db.write() as connection:
            if not (found := self._log.fetch(connection, self._log.matching(id=safe_name(call_id)))):
                raise InputError(f"There is no call with the id {call_id!r}.")
            self.rescore(connection, [replace(found[0], score=score, scored_by="feedback")])

    def rescore(self, connection: Connection, scored: Sequence[Call]) -> None:
        """Stores new scores. Feedback outranks the judge, even if it arrived while the judge was thinking."""
        with self._learner.repository.editing(connection, {call.key for call in scored}) as states:
            stored: list[Call] = []
            for new in scored:
                for old in self._log.fetch(connection, self._log.matching(id=new.id)):
                    judged = new.scored_by == "judge"
                    kept = old if judged and old.score is not None else new
                    call = replace(old, score=kept.score, scored_by=None if kept.score is None else kept.scored_by)
                    if judged and (old.args, old.output, old.request) == (new.args, new.output, new.request):
                        call.summary, call.evaluation = new.summary, new.evaluation
                    self._log.rewrite(connection, [call])
                    states[call.key].totals.add([old], -1).add([call])
                    stored.append(call)
            for state in states.values():
                self._learner.examples.reweigh(connection, state, [call for call in stored if call.key == state.key])
                self._learner.publisher.update(state)
