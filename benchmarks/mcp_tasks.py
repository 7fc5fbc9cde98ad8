"""A database, a repository and a folder for the real MCP servers, and requests with the calls that answer them.

All of it is model-written. `history` and `scored` share half their kinds of request; `practice` is for tuning wording.
"""

import os
import random
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

COUNTRIES = ["Chile", "Kenya", "Norway", "Japan", "Canada", "Poland", "Egypt", "India"]
RANGES = ["Garden", "Kitchen", "Office", "Camping", "Lighting", "Audio"]
CARRIERS = ["Swift", "Polar", "Orbit", "Harbour"]
CITIES = {
    "Tokyo": "Asia/Tokyo", "Paris": "Europe/Paris", "Chicago": "America/Chicago", "Sydney": "Australia/Sydney",
    "Cairo": "Africa/Cairo", "Lima": "America/Lima", "Dubai": "Asia/Dubai", "Oslo": "Europe/Oslo",
    "Mumbai": "Asia/Kolkata", "Boston": "America/New_York", "Munich": "Europe/Berlin", "Osaka": "Asia/Tokyo",
    "Seattle": "America/Los_Angeles", "Nairobi": "Africa/Nairobi", "Lisbon": "Europe/Lisbon", "Seoul": "Asia/Seoul",
}  # fmt: skip
TOPICS = [
    "budget",
    "hiring",
    "launch",
    "travel",
    "pricing",
    "backup",
    "safety",
    "design",
    "survey",
    "legal",
    "audit",
    "rota",
]
SCHEMA = """CREATE TABLE Client (ClientId INTEGER PRIMARY KEY, FullName TEXT, HomeCountry TEXT, JoinYear INTEGER);
CREATE TABLE ProductRange (RangeId INTEGER PRIMARY KEY, RangeName TEXT);
CREATE TABLE Article (ArticleId INTEGER PRIMARY KEY, Label TEXT, RangeId INTEGER, ListPrice REAL, OnHand INTEGER);
CREATE TABLE Purchase (PurchaseId INTEGER PRIMARY KEY, ClientId INTEGER, Amount REAL, CarrierName TEXT);"""


class Task(NamedTuple):
    server: str
    request: str
    tool: str
    args: dict[str, Any]
    new_kind: bool = False


def build(folder: Path) -> None:
    if (folder / "files").exists():
        return
    chance = random.Random(0)
    for name in ("notes", "drafts", "archive"):
        (folder / "files" / name).mkdir(parents=True)
        for topic in chance.sample(TOPICS, 12 if name == "notes" else 4):
            lines = [f"{topic} code {chance.randrange(1000, 9999)}" for _ in range(4)]
            (folder / "files" / name / f"{topic}.txt").write_text("\n".join(lines))
    with closing(sqlite3.connect(folder / "shop.db")) as db, db:
        db.executescript(SCHEMA)
        for at in range(1, 400):
            db.execute(
                "INSERT INTO Client VALUES (?,?,?,?)",
                (at, f"Client {at}", chance.choice(COUNTRIES), chance.randint(2015, 2024)),
            )
            db.execute(
                "INSERT INTO Article VALUES (?,?,?,?,?)",
                (at, f"Item {at}", chance.randint(1, 6), chance.randint(200, 90000) / 100, chance.randint(0, 80)),
            )
            db.execute(
                "INSERT INTO Purchase VALUES (?,?,?,?)",
                (at, chance.randint(1, 399), chance.randint(5, 900), chance.choice(CARRIERS)),
            )
        db.executemany("INSERT INTO ProductRange VALUES (?,?)", enumerate(RANGES, 1))
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-01-01T00:00:00Z")

    def git(*arguments: str) -> None:
        settings = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        subprocess.run(
            ["git", "-C", folder / "repo", *settings, *arguments],
            check=True,
            capture_output=True,
            env=os.environ | dates,
        )

    (folder / "repo").mkdir()
    git("init", "-b", "main")
    for topic in TOPICS:
        (folder / "repo" / f"{topic}.txt").write_text(topic)
        git("add", ".")
        git("commit", "-m", f"Add the {topic} page")
        git("branch", topic)


def _sql(kind: int, at: int) -> Task:
    country, group, carrier, year = COUNTRIES[at % 8], RANGES[at % 6], CARRIERS[at % 4], 2015 + at % 10
    price, in_range = 100 + 70 * at, "FROM Article JOIN ProductRange ON Article.RangeId = ProductRange.RangeId"
    bought = "FROM Purchase JOIN Client ON Purchase.ClientId = Client.ClientId"
    request, query = [
        (f"How many customers live in {country}?", f"COUNT(*) FROM Client WHERE HomeCountry = '{country}'"),
        (f"Which product in the {group} category is the most expensive?", f"Label {in_range} WHERE RangeName = '{group}' ORDER BY ListPrice DESC LIMIT 1"),
        (f"What is the total value of orders from customers in {country}?", f"SUM(Amount) {bought} WHERE HomeCountry = '{country}'"),
        (f"How many orders over {price} were shipped with {carrier}?", f"COUNT(*) FROM Purchase WHERE CarrierName = '{carrier}' AND Amount > {price}"),
        (f"How many units are in stock of products that cost under {price}?", f"SUM(OnHand) FROM Article WHERE ListPrice < {price}"),
        (f"What is the name of the first customer who signed up in {year}?", f"FullName FROM Client WHERE JoinYear = {year} ORDER BY ClientId LIMIT 1"),
        # The history has none of these.
        (f"What is the largest order shipped with {carrier} worth?", f"MAX(Amount) FROM Purchase WHERE CarrierName = '{carrier}'"),
        (f"How many products are in the {group} category?", f"COUNT(*) {in_range} WHERE RangeName = '{group}'"),
        (f"How many orders were placed by customers who signed up in {year}?", f"COUNT(*) {bought} WHERE JoinYear = {year}"),
        (f"How many customers from {country} signed up after {year}?", f"COUNT(*) FROM Client WHERE HomeCountry = '{country}' AND JoinYear > {year}"),
        (f"What is the price of the product called Item {price % 399}?", f"ListPrice FROM Article WHERE Label = 'Item {price % 399}'"),
        # Practice alone.
        (f"How many products have more than {10 * at} units in stock?", f"COUNT(*) FROM Article WHERE OnHand > {10 * at}"),
        (f"What is the total value of orders shipped with {carrier}?", f"SUM(Amount) FROM Purchase WHERE CarrierName = '{carrier}'"),
    ][kind]  # fmt: skip
    return Task("sqlite", request, "read_query", {"query": f"SELECT {query}"}, kind > 5)


def _others(folder: Path, at: int, *, new: bool) -> list[Task]:
    """Two requests for each of the other servers."""
    cities, topic, repo, files = list(CITIES), TOPICS[at % 12], str(folder / "repo"), folder / "files"
    city, other, count = cities[at % 16], cities[(at + 3) % 16], 2 + at % 5
    zones = {"source_timezone": CITIES[city], "time": f"{6 + at % 6:02}:30", "target_timezone": CITIES[other]}
    note, place = str(files / "notes" / f"{topic}.txt"), ("drafts", "archive")[at % 2]
    found = [
        ("time", f"What time is it in {city}?", f"I want to ring our office in {city}. What does its clock say?", "get_current_time", {"timezone": CITIES[city]}, {}),
        ("time", f"Convert {zones['time']} in {city} to {other} time.", f"A call starts at half past {6 + at % 6} in the morning in {city}. When is that in {other}?", "convert_time", zones, {}),
        ("git", f"Show the last {count} commits.", ("What was the very latest commit?", "Show only the newest entry of the history.", "Give me the most recent commit alone.")[at % 3], "git_log", {"repo_path": repo, "max_count": count}, {"max_count": 1}),
        ("git", f"Show the commit at the tip of the {topic} branch.", f"What did commit HEAD~{count} change?", "git_show", {"repo_path": repo, "revision": topic}, {"revision": f"HEAD~{count}"}),
        ("filesystem", f"Read my note {topic}.txt.", f"Show the first line of my note {topic}.txt.", "read_text_file", {"path": note}, {"head": 1}),
        ("filesystem", f"What is in the {place} folder?", "Which files are in the notes folder?", "list_directory", {"path": str(files / place)}, {"path": str(files / "notes")}),
    ]  # fmt: skip
    return [
        Task(server, novel if new else usual, tool, args | changes if new else args, new)
        for server, usual, novel, tool, args, changes in found
    ]


def history(folder: Path) -> list[Task]:
    """Forty for each tool. They use the first eight cities and topics; the scored ones use the rest."""
    return [
        task
        for at in range(40)
        for task in (_sql(at % 6, at // 6), *_others(folder, at % 8 if at % 8 < 5 else at % 5, new=False))
    ]


def scored(folder: Path) -> list[Task]:
    sql = [_sql(kind, 7) for kind in range(6)] + [_sql(kind, 8) for kind in range(6)]
    sql += [_sql(6 + at % 5, 1 + at // 5 * 3 + at % 2) for at in range(12)]
    return sql + [task for at in (8, 9, 10) for new in (False, True) for task in _others(folder, at, new=new)]


def practice(folder: Path) -> list[Task]:
    return [_sql(kind, at) for at in (2, 3) for kind in (0, 2, 11, 12)] + [
        task for at in (11, 13) for task in _others(folder, at, new=False)
    ]


def unaided(folder: Path) -> list[Task]:
    """What the agent is asked while it learns from nothing."""
    return [task for task in history(folder) if task.server == "sqlite"]
