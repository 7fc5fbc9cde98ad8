"""The user's chat model, for judging, summarising and facts: within a daily cap, and out of agents' sight."""

import re
import time
from typing import TYPE_CHECKING, Any, TypeVar

from langchain_toolmemory.core.call import CHARACTERS_PER_TOKEN
from langchain_toolmemory.core.clock import DAY
from langchain_toolmemory.errors import InputError, ModelError, UnusableAnswerError
from langchain_toolmemory.runtime.background import DaemonPool
from langchain_toolmemory.store.counters import advance
from langchain_toolmemory.store.database import Database

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel
    from pydantic import BaseModel

Answer = TypeVar("Answer", bound="BaseModel")

TIMEOUT = 90.0


class BudgetedModel:
    def __init__(self, db: Database, model: "BaseChatModel | str", daily_tokens: int) -> None:
        if not isinstance(model, str) and not hasattr(model, "with_structured_output"):
            raise InputError('model must be a LangChain chat model or a name like "provider:model".')
        self._db, self._daily_tokens = db, daily_tokens
        self._model: Any = model
        self._workers = DaemonPool("toolmemory-model", 8)

    def ask(self, instructions: str, material: str, shape: type[Answer]) -> Answer:
        estimate = (len(instructions) + len(material)) // CHARACTERS_PER_TOKEN
        self._spend(estimate, capped=True)
        future = self._workers.submit(lambda: self._invoke(instructions, material, shape))
        try:
            answer = future.result(TIMEOUT)
        except Exception as error:
            future.cancel()
            # Only the class: providers quote the prompt in their errors.
            failure = UnusableAnswerError if _about_the_prompt(error) else ModelError
            raise failure(f"The model gave no usable answer: {type(error).__name__}.") from error
        if not isinstance(answer, shape):
            raise UnusableAnswerError("The model gave no usable answer.")
        self._spend(len(answer.model_dump_json()) // CHARACTERS_PER_TOKEN, capped=False)
        return answer

    def _invoke(self, instructions: str, material: str, shape: type[Answer]) -> object:
        if isinstance(self._model, str):
            from langchain.chat_models import init_chat_model

            self._model = init_chat_model(self._model)
        return self._model.with_structured_output(shape).invoke([("system", instructions), ("user", material)])

    def _spend(self, tokens: int, *, capped: bool) -> None:
        with self._db.write() as connection:
            spent = advance(self._db, connection, f"tokens {time.time() // DAY:.0f}", tokens)
            if capped and spent > self._daily_tokens:
                raise ModelError(f"Today's budget of {self._daily_tokens:,} tokens is spent; see daily_tokens=.")


def _about_the_prompt(error: Exception) -> bool:
    response = getattr(error, "response", None)
    reply = response.get("ResponseMetadata", {}) if isinstance(response, dict) else {}
    statuses = (getattr(error, "status_code", None), getattr(error, "code", None), reply.get("HTTPStatusCode"))
    if status := next((status for status in statuses if isinstance(status, int)), None):
        return status in (400, 413, 422)
    return isinstance(error, ValueError) or bool(re.search("Refusal|FinishReason|Filter", type(error).__name__))
