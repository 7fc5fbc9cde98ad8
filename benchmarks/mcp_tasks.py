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
    "Milan": "Europe/Rome", "Beijing": "Asia/Shanghai", "Dallas": "America/Chicago", "Geneva": "Europe/Zurich",
    "Kyoto": "Asia/Tokyo", "Bogota": "America/Bogota",
}  # fmt: skip
TOPICS = [
    "budget", "hiring", "launch", "travel", "pricing", "backup", "safety", "design", "survey", "legal", "audit", "rota",
]  # fmt: skip
SCHEMA = """CREATE TABLE Client (ClientId INTEGER PRIMARY KEY, FullName TEXT, HomeCountry TEXT, JoinYear INTEGER);
CREATE TABLE ProductRange (RangeId INTEGER PRIMARY KEY, RangeName TEXT);
CREATE TABLE Article (ArticleId INTEGER PRIMARY KEY, Label TEXT, RangeId INTEGER, ListPrice REAL, OnHand INTEGER);
CREATE TABLE Purchase (PurchaseId INTEGER PRIMARY KEY, ClientId INTEGER, Amount REAL, CarrierName TEXT);"""


class Task(NamedTuple):
    server: str
    request: str
    tool: str
    args: dict[str, Any]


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
        # The history has none of the rest. These five are for practice.
        (f"What is the largest order shipped with {carrier} worth?", f"MAX(Amount) FROM Purchase WHERE CarrierName = '{carrier}'"),
        (f"How many products are in the {group} category?", f"COUNT(*) {in_range} WHERE RangeName = '{group}'"),
        (f"How many orders were placed by customers who signed up in {year}?", f"COUNT(*) {bought} WHERE JoinYear = {year}"),
        (f"How many customers from {country} signed up after {year}?", f"COUNT(*) FROM Client WHERE HomeCountry = '{country}' AND JoinYear > {year}"),
        (f"What is the price of the product called Item {price % 399}?", f"ListPrice FROM Article WHERE Label = 'Item {price % 399}'"),
        # And these six are scored.
        (f"Which country does the customer named Client {price % 399} live in?", f"HomeCountry FROM Client WHERE FullName = 'Client {price % 399}'"),
        (f"How many orders are worth less than {price}?", f"COUNT(*) FROM Purchase WHERE Amount < {price}"),
        (f"How many units are in stock in the {group} category?", f"SUM(OnHand) {in_range} WHERE RangeName = '{group}'"),
        (f"How many orders from customers in {country} were shipped with {carrier}?", f"COUNT(*) {bought} WHERE HomeCountry = '{country}' AND CarrierName = '{carrier}'"),
        (f"How many customers signed up before {year}?", f"COUNT(*) FROM Client WHERE JoinYear < {year}"),
        (f"What is the lowest price among products with more than {10 * at} units in stock?", f"MIN(ListPrice) FROM Article WHERE OnHand > {10 * at}"),
    ][kind]  # fmt: skip
    return Task("sqlite", request, "read_query", {"query": f"SELECT {query}"})


def _others(folder: Path, at: int, kind: int) -> list[Task]:
    """Two requests for each of the other servers: of the history's kind, of one for practice, or of a scored one."""
    cities, topic, repo, files = (
        list(CITIES),
        TOPICS[at if at < 5 else 5 + at % 7],
        str(folder / "repo"),
        folder / "files",
    )
    city, other, count, hour = cities[at], cities[at + 3], 2 + at % 5, 6 + at % 6
    zones = {"source_timezone": CITIES[city], "time": f"{hour:02}:30", "target_timezone": CITIES[other]}
    note, place = str(files / "notes" / f"{topic}.txt"), ("drafts", "archive")[at % 2]
    latest = ("What was the very latest commit?", "Show only the newest entry of the history.", "Give me the most recent commit alone.")  # fmt: skip
    found = [
        ("time", "get_current_time", {"timezone": CITIES[city]}, [
            (f"What time is it in {city}?", {}),
            (f"I want to ring our office in {city}. What does its clock say?", {}),
            (f"Is it still working hours in {city} right now?", {})]),
        ("time", "convert_time", zones, [
            (f"Convert {zones['time']} in {city} to {other} time.", {}),
            (f"A call starts at half past {hour} in the morning in {city}. When is that in {other}?", {}),
            (f"What time will it be in {other} when the shop in {city} opens at {hour} am?", {"time": f"{hour:02}:00"})]),
        ("git", "git_log", {"repo_path": repo, "max_count": count}, [
            (f"Show the last {count} commits.", {}),
            (latest[at % 3], {"max_count": 1}),
            (f"What were the {('two', 'three', 'four')[at % 3]} most recent changes to the project?", {"max_count": 2 + at % 3})]),
        ("git", "git_show", {"repo_path": repo, "revision": topic}, [
            (f"Show the commit at the tip of the {topic} branch.", {}),
            (f"What did commit HEAD~{count} change?", {"revision": f"HEAD~{count}"}),
            (f"Which file was added in revision {topic}~1?", {"revision": f"{topic}~1"})]),
        ("filesystem", "read_text_file", {"path": note}, [
            (f"Read my note {topic}.txt.", {}),
            (f"Show the first line of my note {topic}.txt.", {"head": 1}),
            (f"What are the last two lines of my note {topic}.txt?", {"tail": 2})]),
        ("filesystem", "list_directory", {"path": str(files / place)}, [
            (f"What is in the {place} folder?", {}),
            ("Which files are in the notes folder?", {"path": str(files / "notes")}),
            (("Which folders do I have at the top level?", "Name every file that I keep under notes.", "List my top-level folders.")[at % 3], {"path": str(files / "notes" if at % 3 == 1 else files)})]),
    ]  # fmt: skip
    return [Task(server, kinds[kind][0], tool, args | kinds[kind][1]) for server, tool, args, kinds in found]


def history(folder: Path) -> list[Task]:
    """Forty for each tool. They use the first eight cities and five topics, which no other request does."""
    return [task for at in range(40) for task in (_sql(at % 6, at // 6), *_others(folder, at % 5, 0))]


def scored(folder: Path) -> list[Task]:
    sql = [_sql(kind, at) for at in (9, 10) for kind in range(6)]
    sql += [_sql(kind, at) for at in (2, 5) for kind in range(11, 17)]
    return sql + [task for at in (16, 17, 18) for kind in (0, 2) for task in _others(folder, at, kind)]


def practice(folder: Path) -> list[Task]:
    sql = [_sql(kind, 7) for kind in range(6)] + [_sql(6 + at % 5, 1 + at // 5 * 3 + at % 2) for at in range(10)]
    return sql + [task for at in (8, 9) for kind in (0, 1) for task in _others(folder, at, kind)]


def unaided(folder: Path) -> list[Task]:
    """What the agent is asked while it learns from nothing."""
    return [task for task in history(folder) if task.server == "sqlite"]
