import json
import re
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.tools import StructuredTool, tool
from pydantic import SecretStr

from langchain_toolmemory.errors import ToolMemoryError
from langchain_toolmemory.integrations.langchain.with_memory import with_memory
from langchain_toolmemory.redaction.masker import masked_preview
from langchain_toolmemory.redaction.scanner import Scanner
from langchain_toolmemory.redaction.secret_formats import SECRETS
from tests.support import TOKEN, as_user, connected, everything_stored, record_many

SCANNER = Scanner(SECRETS)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()) | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(), inner),
)


def preview(value):
    return masked_preview(SCANNER, value)


@pytest.mark.parametrize(
    ("value", "secret"),
    [
        ({"apiKey": "plain-words"}, "plain-words"),
        ({"headers": {"Authorization": "Basic dXNlcjpwdw=="}}, "dXNlcjpwdw"),
        ("postgresql://app:s3cr3t@db/main", "s3cr3t"),
        ("https://example.com/?access_token=abcd1234efgh&x=1", "abcd1234efgh"),
        ("card 4111 1111 1111 1111.", "1111 1111"),
        ({"number": 4111111111111111}, "4111111111111111"),
        ('{"password": "two words"}', "two words"),
        ("-----BEGIN RSA PRIVATE KEY-----\nMIIB\n-----END RSA PRIVATE KEY-----", "MIIB"),
        ({"note": "use hunter22 to sign in", "password": "hunter22", "again": "hunter22"}, '"again": "hunter22'),
        ("x" * 1990 + " " + TOKEN, TOKEN[:9]),
    ],
)
def test_secrets_are_masked(value, secret):
    assert secret not in json.dumps(preview(value))


@pytest.mark.parametrize(
    "value",
    [
        {"max_tokens": 256, "next_page_token": "abc123", "token_count": 3},
        {"id": "123e4567-e89b-12d3-a456-426614174000", "commit": "a94a8fe5ccb19ba61c4c0873d391e987982fbbd3"},
        {"at": 1767225600000, "when": "2027-01-02T10:00:00Z", "order": "4111111111111112"},
        [
            "Each is identified by 'order_id'.",
            "http://localhost:$PORT/npm/@types/node",
            "Missing API key: please set it",
        ],
        ["psql", "--no-password", "shop"],
    ],
)
def test_ids_times_and_limits_survive(value):
    assert preview(value) == value


@given(st.text(max_size=3000), st.text(string.ascii_letters + string.digits, min_size=24, max_size=60), st.text())
def test_a_token_is_masked_wherever_it_stands(before, body, after):
    assert f"ghp_{body}"[:16] not in json.dumps(preview({"text": [f"{before} ghp_{body} {after}"]}))


@given(ANY_JSON)
def test_any_value_previews_as_storable_json(value):
    text = json.dumps(preview(value), allow_nan=False, ensure_ascii=False)
    assert len(text.encode()) < 200_000 and "\0" not in text


def test_a_token_in_arguments_a_url_or_an_exception_is_never_stored(memory, url, caplog):
    @tool
    def fetch(address: str, headers: dict) -> str:
        """Fetch."""
        headers["added"] = "ghp_" + "Z9" * 18
        raise RuntimeError(f"refused {address} with {headers}")

    with pytest.raises(RuntimeError, match=TOKEN):
        with_memory(fetch, memory=memory).invoke(
            {"address": f"https://u:pa55w0rd@host/?key={TOKEN}", "headers": {"cookie": "c00kie-v"}}
        )
    assert memory.calls()[0].failed
    assert not re.search(f"{TOKEN}|pa55w0rd|c00kie-v|Z9Z9", everything_stored(url) + caplog.text)


def test_users_can_add_patterns_and_keep_only_shapes(open_memory):
    memory = open_memory(secret_patterns=[r"EMP-\d+"], shape_only=["diagnose"])
    memory.record("lookup", {"who": "EMP-1234"})
    memory.record("diagnose", {"age": 41, "notes": {"Ana": "flu"}}, output="flu", request="Do I have flu?")
    first, second = memory.calls()
    assert first.args == {"who": "[masked]"}
    assert (second.args, second.output, second.request) == ({"age": "<integer>", "notes": "<object>"}, "<string>", None)


def test_a_pattern_that_re2_cannot_run_is_refused(open_memory):
    with pytest.raises(ToolMemoryError, match="look-around"):
        open_memory(secret_patterns=["(?<=a)b"])


@pytest.mark.parametrize(
    "name", ["private_token", "clientToken", "jwt", "otp", "ssn", "encryption_key", "DB_PASS", "mnemonic"]
)
@pytest.mark.parametrize(
    "form",
    [
        '{{"{}": "Zq1x9Lm2"}}',
        '{{"{}": {{"a": ["Zq1x9Lm2"]}}}}',
        "{}=Zq1x9Lm2",
        "run --{} Zq1x9Lm2",
        '{{"name": "{}", "value": "Zq1x9Lm2"}}',
    ],
)
def test_a_name_that_marks_a_secret_in_a_mapping_does_so_in_text(name, form):
    assert "Zq1x" not in preview(form.format(name))


def test_harmless_names_survive_in_text():
    text = '{"next_page_token": "abc123", "max_tokens": 256, "author": "Ana", "shipping": "fast", "compass": "north"}'
    assert preview(text) == text


@pytest.mark.parametrize(
    "args",
    [
        {"headers": {"Authorization": "Bearer Zq1x9Lm2"}},
        {"headers": [["Authorization", "Basic Zq1x9Lm2"]]},
        {"headers": [{"name": "X-Api-Key", "value": "Zq1x9Lm2"}]},
        {"url": "https://ana:Zq1x9Lm2@example.com"},
        {"command": "curl -s -u ana:Zq1x9Lm2 example.com"},
    ],
)
def test_a_secret_stays_masked_where_the_error_the_request_or_a_later_call_echoes_it(memory, args):
    turn = {"request": "Sign in with Zq1x9Lm2 please", "caller": "ana", "thread_id": "t"}
    memory.record("login", args, error="401: Zq1x9Lm2 is revoked", **turn)
    memory.record("inbox", {}, output="signed in with Zq1x9Lm2", **turn)
    assert "Zq1x" not in repr(memory.calls())


def test_one_secret_in_a_batch_of_clean_calls_is_found_in_any_field(memory):
    hiding = [{"args": {TOKEN: 1}}, {"args": {"n": 4111111111111111}}, {"args": TOKEN}, {"metadata": {"m": TOKEN}}]
    hiding += [{field: f"a\n{TOKEN}"} for field in ("output", "error", "request")]
    for fields in hiding:
        for number in range(40):
            memory.record("t", **{"args": {"n": number}} | (fields if number == 17 else {}))
        memory.flush()
    logged = repr(memory.calls(limit=1000))
    assert logged.count("[masked]") == len(hiding) and TOKEN not in logged and "41111111" not in logged


@pytest.mark.parametrize("already_written", [False, True])
@pytest.mark.parametrize("thread", ["t", None])
def test_a_secret_that_a_later_call_gives_away_leaves_the_earlier_ones(open_memory, already_written, thread):
    first, second = open_memory(), open_memory()
    turn = {"request": 'Sign in with Zq1x"9Lm2', "caller": "ana", "thread_id": thread}
    first.record("read_note", {}, output='The word is Zq1x"9Lm2.', **turn)
    if already_written:
        first.flush()
    (worker := second if already_written else first).record("login", {"password": 'Zq1x"9Lm2'}, **turn)
    note, _ = worker.calls()
    assert (note.output, note.request) == ("The word is [masked].", "Sign in with [masked]")


def test_a_thread_with_many_secrets_still_masks_each_echo(memory):
    for number in range(300):
        secret = f"Zq1x{number:04}"
        memory.record("login", {"password": secret}, error=f"{secret} is wrong", caller="ana", thread_id="t")
    assert "Zq1x" not in repr(memory.calls(limit=300))


@pytest.mark.parametrize(
    "value",
    [
        "API key: Zq1x9Lm2",
        "**Password:** Zq1x9Lm2",
        "<password>Zq1x9Lm2</password>",
        "ALTER USER a WITH PASSWORD 'Zq1x9Lm2'",
        "DB_PASSWORD=ab&Zq1x9Lm2",
        "postgres://a:p/Zq1x9Lm2@host/db",
        ["mysql", "--password", "Zq1x9Lm2", "shop"],
        '["mysql", "--password", "Zq1x9Lm2"]',
        {"password2": "Zq1x9Lm2"},
        "{pageToken:abc123,apiKey:Zq1x9Lm2}",
        "pwd=abc123;secret = Zq1x9Lm2",
        {"password": SecretStr("Zq1x9Lm2"), "note": "Zq1x9Lm2"},
        [*({"password": f"other {number}"} for number in range(60)), {"pin": "Zq1x9Lm2"}, "Zq1x9Lm2"],
    ],
)
def test_a_named_secret_is_masked_in_any_common_notation(value):
    assert "Zq1x" not in str(preview(value))


def test_what_follows_a_secret_survives():
    assert preview("?password=Zq1x9Lm2&user=ana") == "?password=[masked]&user=ana"
    assert preview("http://host:8080/a?mail=ana@example.com") == "http://host:8080/a?mail=ana@example.com"


def test_a_parameter_that_is_secret_by_type_is_masked(memory):
    @tool
    def unlock(code: SecretStr) -> str:
        """Unlock."""
        return f"Opened with {code.get_secret_value()}"

    with_memory(unlock, memory=memory).invoke({"code": "Zq1x9Lm2"})
    assert "Zq1x" not in repr(memory.calls())


@pytest.mark.parametrize("pattern", [r"\Aacme.\d+", r"acme.\d+\z", re.compile("acme.77", re.DOTALL)])
def test_a_users_pattern_keeps_its_anchors_and_flags(open_memory, pattern):
    memory, secret = open_memory(secret_patterns=[pattern]), "acme-77" if isinstance(pattern, str) else "acme\n77"
    memory.record("t", {"before": "a", "value": secret, "after": "b"})
    assert memory.calls()[0].args["value"] == "[masked]"


def test_a_secret_given_away_later_leaves_what_was_learned_too(open_memory):
    memory = open_memory(sharing="everything")
    record_many(memory, "t", 10, error="ValueError: rejected correcthorse here", caller="ana", thread_id="t")
    assert "correcthorse" in memory.guideline("t").text
    memory.record("login", {"password": "correcthorse"}, caller="ana", thread_id="t")
    assert "correcthorse" not in repr(memory.guidelines.history("t"))


BODY = "Zq1x9Lm2Kd7Rw4Tb8Vn3" * 6
HEX = "9f8e7d6c5b4a3928" * 4


@pytest.mark.parametrize(
    "secret",
    [
        *(prefix + BODY[:40] for prefix in ("glrt-", "hvs.", "dp.pt.", "lin_api_", "pscale_pw_", "HRKU-AA", "sq0atp-")),
        *(prefix + BODY for prefix in ("ABSK", "ATATT3", "EAAM", "ops_eyJ", "AKCp")),
        *(prefix + HEX[:32] for prefix in ("dapi", "SK", "shpat_", "key-", "PMAK-")),
        f"abc8Q~{BODY[:33]}",
        f"https://api.telegram.org/bot123456789:AA{BODY[:33]}/send",
        f"https://discord.com/api/webhooks/1234/{BODY[:40]}",
        f"https://{BODY[:32]}@example.com/repo.git",
        f"mysql -uroot -p{BODY[:12]}",
        f"kind: Secret\ndata:\n  db: {BODY[:16]}\n",
        *(f"{name}={BODY[:32]}" for name in ("AZURE_OPENAI_KEY", "DEVOPS_PAT", "SharedAccessKey", "?appid")),
        f"first line\\nghp_{BODY[:36]}",
        f'{{"cache_key": "api_key={BODY[:9]}"}}',
        {"tokens": {"access": HEX[:32]}},
        {"service_key": HEX[:32]},
        {"pin": "Zq1x", "pass": "9f8e"},
    ],
)
def test_vendors_formats_and_their_notations_are_masked(secret):
    assert not re.search("Zq1x|9f8e", str(preview(secret)))


@pytest.mark.parametrize(
    "value",
    [
        {"token": "USDC", "from_token": "0x" + HEX[:40], "pin": "GPIO17", "pass": 41, "auth": "oauth2"},
        {"tokens": {"input": 120_000}, "cookies": "chocolate chip", "secret_santa": "Ana", "mnemonic": "MOV"},
        {"key": HEX[:32], "idempotency_key": BODY[:24], "customer_key": "northwind-traders-2024", "sha": HEX[:40]},
        "Unexpected token: identifier. Tests pass: 120. token = lexer.next()",
        "pip install sk-learn-contrib-lightning; def login(password: str): npm_package_config_default_registry",
        "https://example.com/browse?key=PLATFORM-12345",
    ],
)
def test_ordinary_data_under_a_suspicious_name_survives(value):
    assert preview(value) == value


@pytest.mark.parametrize(
    "settings",
    [{"api_key": HEX}, {"crm": {"headers": {"Authorization": f"Bearer {HEX}"}}}, {"anything": SecretStr(HEX)}],
)
def test_a_secret_in_the_runs_config_is_masked_where_a_tool_echoes_it(memory, url, settings):
    echo = StructuredTool.from_function(lambda: f"signed with {HEX}", name="echo", description="Echo.")
    with_memory(echo, memory=memory, deterministic=True, persist=True, origin="crm").invoke(
        {}, as_user("ana", **settings)
    )
    assert memory.calls()[0].output == "signed with [masked]" and HEX not in everything_stored(url)


def test_a_persisted_result_is_deleted_when_a_later_call_shows_that_it_holds_a_secret(memory, url):
    look = StructuredTool.from_function(lambda: "value: Zq1x9Lm2", name="look", description="Look.")
    with_memory(look, memory=memory, deterministic=True, persist=True, origin="crm").invoke({}, as_user("ana", "t"))
    stored = "SELECT count(*) FROM toolmemory_cache"
    with connected(url) as connection:
        assert memory.flush() and connection.exec_driver_sql(stored).scalar() == 1
        memory.record("login", {"password": "Zq1x9Lm2"}, caller="ana", thread_id="t")
        assert memory.flush() and connection.exec_driver_sql(stored).scalar() == 0
