"""A real model meets tools whose constraints are not in their schemas. Do learned rules remove its failures?

Rules come from the model's own failures on training requests, with its own retries. A first try is right only
if it succeeds with the values that the request intended.
"""

import random
from collections.abc import Callable, Iterator
from datetime import date, datetime
from typing import Any, NamedTuple

from langchain.agents import create_agent
from langchain.agents.middleware import ModelCallLimitMiddleware
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from benchmarks.harness import Bench, Row, at_least
from langchain_toolmemory.integrations.langchain.middleware import ToolMemoryMiddleware
from langchain_toolmemory.memory import ToolMemory

TRAINING, TESTING = 5, 10
"""Requests for each tool."""

CITIES = ["Oslo", "Lima", "Cairo", "Hanoi", "Quito", "Dublin", "Perth", "Turin", "Accra", "Kyoto"]
TOPICS = ["billing", "refunds", "shipping", "security", "hiring", "pricing", "storage", "travel"]


class Task(NamedTuple):
    tool: BaseTool
    make: Callable[[random.Random], tuple[str, dict[str, Any]]]
    """A request, and what the tool should understand from it."""


def _tool(
    name: str, description: str, parameters: dict[str, Any], understand: Callable[..., dict[str, Any]]
) -> BaseTool:
    def run(**args: Any) -> tuple[str, dict[str, Any]]:
        try:
            return "OK", understand(**args)
        except (TypeError, ValueError) as error:
            raise ToolException(f"Error: {str(error).rpartition('<lambda>() ')[2]}") from None

    properties = {key: {"type": kind} for key, kind in parameters.items()}
    schema = {"type": "object", "properties": properties, "required": list(parameters)}
    return StructuredTool(
        name=name,
        description=description,
        args_schema=schema,
        func=run,
        handle_tool_error=True,
        response_format="content_and_artifact",
    )


def _day(text: str, layout: str) -> date:
    return datetime.strptime(text, layout).date()  # noqa: DTZ007


def _checked(value: Any, holds: bool, message: str) -> Any:
    if not holds:
        raise ValueError(message)
    return value


def _dated(template: str) -> Callable[[random.Random], tuple[str, dict[str, Any]]]:
    def make(rng: random.Random) -> tuple[str, dict[str, Any]]:
        city, day = rng.choice(CITIES), date(2027, rng.randint(1, 12), rng.randint(1, 28))
        return template.format(city=city, day=f"{day:%B} {day.day}, {day.year}"), {"city": city, "day": day}

    return make


def _about(template: str, choices: list[Any], meant: Callable[[Any], Any] = lambda value: value) -> Any:
    return lambda rng: (template.format(value := rng.choice(choices)), {"value": meant(value)})


TASKS = [
    Task(
        _tool(
            "book_train",
            "Book a train to a city.",
            {"city": "string", "date": "string"},
            lambda city, date: {"city": city, "day": _day(date, "%d.%m.%Y")},
        ),
        _dated("Book a train to {city} on {day}."),
    ),
    Task(
        _tool(
            "past_weather",
            "Get the weather of a city on a date.",
            {"city": "string", "date": "string"},
            lambda city, date: {"city": city, "day": _day(date, "%Y%m%d")},
        ),
        _dated("Get the weather in {city} on {day}."),
    ),
    Task(
        _tool(
            "reserve_room",
            "Reserve a hotel room.",
            {"city": "string", "check_in": "string"},
            lambda city, check_in: {"city": city, "day": _day(check_in, "%m/%d/%Y")},
        ),
        _dated("Reserve a room in {city}, checking in on {day}."),
    ),
    Task(
        _tool(
            "follow_topics",
            "Subscribe to news.",
            {"topics": "string"},
            lambda topics: {"value": _checked(topics, isinstance(topics, list), "topics must be a list")},
        ),
        _about("Subscribe me to news about {}.", TOPICS, lambda topic: [topic]),
    ),
    Task(
        _tool(
            "get_order",
            "Look up an order.",
            {"order_id": "string"},
            lambda order_id: {"value": _checked(order_id, type(order_id) is int, "order_id must be an integer")},
        ),
        _about("Look up order {}.", list(range(1000, 9999))),
    ),
    # No rewrite is certain for these two, so only guidance can help.
    Task(
        _tool(
            "exchange_rate",
            "Get a currency's rate.",
            {"currency": "string"},
            lambda currency: {"value": _checked(currency, str(currency).islower(), "invalid currency: use lower case")},
        ),
        _about("Get the exchange rate for {}.", ["EUR", "JPY", "CHF", "NOK", "BRL", "INR", "CAD", "PLN"], str.lower),
    ),
    Task(
        _tool(
            "list_invoices",
            "List invoices, a page at a time.",
            {"page_size": "integer"},
            lambda page_size: {"value": _checked(True, 0 < page_size <= 20, "page_size must be at most 20")},
        ),
        _about("List my invoices. I have about {} of them.", list(range(30, 200, 10)), lambda _: True),
    ),
]


def run(bench: Bench) -> Iterator[Row]:
    model, rng = bench.real_model(), random.Random(0)
    training, testing = (
        [(task.tool, *task.make(rng)) for task in TASKS for _ in range(count)] for count in (TRAINING, TESTING)
    )
    with bench.memory() as learned:
        for number, (tool, request, _) in enumerate(training):
            _ask(model, tool, request, [ToolMemoryMiddleware(learned)], f"trainee {number}", steps=2)
        learned.summarize()
        learned.export(dump := bench.folder / "learned.jsonl")

    wrong = {}
    for condition, repair in (("no memory", None), ("guidance alone", False), ("guidance and repair", True)):
        outcomes = []
        for number, (tool, request, meant) in enumerate(testing):
            with ToolMemory(":memory:") as memory:  # afresh, so that no test request teaches the next
                memory.import_from(dump)
                middleware = [] if repair is None else [ToolMemoryMiddleware(memory, repair=repair)]
                outcomes.append((tool.name, _ask(model, tool, request, middleware, f"user {number}", steps=1) != meant))
        wrong[condition] = sum(failed for _, failed in outcomes)
        by_tool = ", ".join(f"{task.tool.name} {outcomes.count((task.tool.name, True))}" for task in TASKS)
        yield Row(f"Wrong first tries of {len(testing)}, {condition}", f"{wrong[condition]} ({by_tool})")
    yield at_least(
        "First-try failures gone with repair", 100 * (1 - wrong["guidance and repair"] / wrong["no memory"]), 50, "%"
    )


def _ask(model: Any, tool: BaseTool, request: str, middleware: list[Any], user: str, steps: int) -> Any:
    agent = create_agent(model, [tool], middleware=[*middleware, ModelCallLimitMiddleware(run_limit=steps)])
    messages = agent.invoke({"messages": [request]}, {"configurable": {"user_id": user}})["messages"]
    return next((message.artifact for message in messages if message.type == "tool"), None)
