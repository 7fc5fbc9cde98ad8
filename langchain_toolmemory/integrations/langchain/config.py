"""Finds the caller and the tenant in a run's config, taking the most trustworthy source first."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from langchain_toolmemory.core.caller import CallerOption, Identity, Naming, alone, identity_of, in_tenant, is_given
from langchain_toolmemory.core.messages import context_value
from langchain_toolmemory.errors import InputError, logger, warn_once
from langchain_toolmemory.integrations.langchain._compat import RUNTIME, graph_run_id, runtime_context
from langchain_toolmemory.redaction.secret_names import secrets_by_name
from langchain_toolmemory.runtime.ids import new_id

_AUTH_KEYS = frozenset({"langgraph_auth_user", "langgraph_auth_user_id"})
_NOTHING: Mapping[str, Any] = {}


def identify(
    config: Mapping[str, Any], naming: Naming, run: str | None = None, enclosing: Mapping[str, Any] | None = None
) -> Identity:
    """`enclosing` is the config of the run that makes the call."""
    own = config.get("configurable") or _NOTHING
    if enclosing and RUNTIME not in own:
        config = {**config, "configurable": _inheriting(own, config, enclosing)}
    identity = _user(config, naming.caller, run, own)
    if naming.tenant is None:
        return identity
    try:
        if is_given(tenant := naming.tenant(config) if callable(naming.tenant) else naming.tenant):
            return in_tenant(identity, tenant)
        reason = "tenant= returned nothing"
    except Exception as error:
        reason = f"tenant= raised {type(error).__name__}"
    warn_once(f"A run has no tenant, so it shares no cache, facts or lessons: {reason}.")
    runtime = (config.get("configurable") or _NOTHING).get(RUNTIME)
    return alone(identity, (runtime and graph_run_id(runtime)) or run or new_id())


def _user(config: Mapping[str, Any], option: CallerOption, run: str | None, own: Mapping[str, Any]) -> Identity:
    configurable = config.get("configurable") or _NOTHING

    runtime, name, thread_id = configurable.get(RUNTIME), configurable.get("user_id"), configurable.get("thread_id")
    try:
        if runtime is not None:
            name = _user_in_graph(configurable, runtime, overridden=RUNTIME not in own and "user_id" in own)
            run = run if is_given(thread_id) else graph_run_id(runtime) or run
        elif not _AUTH_KEYS.isdisjoint(configurable):
            name = _user_in_graph(configurable, None, overridden=False)
        elif metadata := config.get("metadata"):
            if "langgraph_node" not in metadata:
                name = name if is_given(name) else metadata.get("user_id")
            elif not is_given(name) and not callable(option):
                return identity_of(None, None, run)  # the graph's user has been lost on the way here
            thread_id = thread_id if is_given(thread_id) else metadata.get("thread_id")

        if callable(option):
            name = chosen if is_given(chosen := option(config)) else name
        elif option is not None and not is_given(name):
            name = option
        return identity_of(name, thread_id, run)
    except Exception as error:
        # Any fallback could be shared by two users, so this call stands alone.
        _warn_once(str(error) if isinstance(error, InputError) else f"Naming it raised {type(error).__name__}.")
        return identity_of(None, None, new_id())


def secrets_in_config(config: Mapping[str, Any]) -> list[str]:
    configurable = config.get("configurable") or _NOTHING
    settings = {key: configurable[key] for key in configurable if _may_hold_secrets(key)}
    if (context := runtime_context(config)) is not None:
        settings["context"] = dict(context if isinstance(context, Mapping) else getattr(context, "__dict__", {}))
    return list(secrets_by_name(settings)) if settings else []


@lru_cache(maxsize=1024)
def _may_hold_secrets(key: object) -> bool:
    return key not in ("thread_id", "user_id") and not str(key).startswith(("__pregel", "checkpoint_"))


@lru_cache(maxsize=1024)
def is_user_key(key: object) -> bool:
    """Of a key in a config or its metadata: whether it is neither an identity nor the framework's."""
    framework = ("langgraph_", "checkpoint_", "ls_", "lc_", "_")
    return key not in ("thread_id", "user_id") and not str(key).startswith(framework)


def _inheriting(own: Mapping[str, Any], config: Mapping[str, Any], enclosing: Mapping[str, Any]) -> dict[str, Any]:
    """A call's own `configurable` replaces its run's. It keeps the run's user, unless it names another."""
    inherited = enclosing.get("configurable") or _NOTHING
    named, before = ((one.get("metadata") or _NOTHING).get("user_id") for one in (config, enclosing))
    renamed = RUNTIME not in inherited and is_given(named) and named != before
    return {**inherited, **own} | ({"user_id": named} if renamed and own.get("user_id") is None else {})


def _user_in_graph(configurable: Mapping[str, Any], runtime: Any, *, overridden: bool) -> object:
    """Where the sources name different users, the caller is all of them together."""
    user = getattr(getattr(runtime, "server_info", None), "user", None) or configurable.get("langgraph_auth_user")
    authenticated = context_value(user, "identity")
    sources = (
        authenticated if is_given(authenticated) else configurable.get("langgraph_auth_user_id"),
        configurable.get("user_id"),
        None if overridden or runtime is None else context_value(runtime.context, "user_id"),
    )
    names = {str(name): name for name in sources if is_given(name)}
    return tuple(names.values()) if len(names) > 1 else next(iter(names.values()), None)


@cache
def _warn_once(reason: str) -> None:
    logger.warning("A call has no caller, so it shares no cache or facts. %s", reason)


def current_config() -> Mapping[str, Any]:
    return var_child_runnable_config.get() or {}


def hosts_project(config: Mapping[str, Any]) -> str | None:
    configurable = config.get("configurable") or {}
    project = configurable.get("project") or context_value(runtime_context(config), "project")
    return str(project) if project else None
