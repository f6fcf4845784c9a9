"""What a column's name says about it."""

import re


def _set(text: str) -> set[str]:
    return set(text.split())


USERS = {"user", "uid", "userid", "customer", "member", "visitor", "account", "buyer", "viewer"}
VISITS = {"session", "query", "search"}
_THINGS = (
    _set("""
    ad adgroup advertiser app article author brand campaign carrier cat cate category channel city
    country creative device domain film genre ip item merchant model movie occupation os page
    placement platform product publisher region seller shop site sku slot song store tag video zip
""")
    | USERS
    | VISITS
)
_CODES = _set("""
    class code day gender group hour id idx index key kind level mobile month no phone pos segment
    sex status tel token type uuid version weekday
""")
_AMOUNTS = _set("""
    age amount balance bid budget cents clicks cost days depth distance duration float gain height
    hours impressions income length loss minutes ms orders price purchases qty quantity rank rate
    rating ratio revenue salary score seconds size spend value views visits weight width year years
""")
_AGGREGATES = {"avg", "cnt", "count", "max", "mean", "min", "n", "num", "per", "sum", "total"}
_EVENTS = _set("""
    click event id idx impression index key line log order record req request row sample
    transaction unnamed uuid
""")
_TIMES = {"at", "date", "datetime", "day", "dt", "epoch", "hour", "time", "timestamp", "ts", "when"}
_NOT_THE_EVENT = re.compile(
    r"birth|dob|regist|sign.?up|join|releas|expir|publish|launch|first|last|prev|(start|end).?da",
    re.I,
)
_HISTORIES = {"hist", "history", "last", "past", "recent", "seq", "sequence"}


def words(name: str) -> list[str]:
    """`userRatedMovie1` as user, rated and movie."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)]


def whole_numbers(name: str) -> str | None:
    """The kind of feature, if the name says what its whole numbers are."""
    parts = words(name)
    if _AGGREGATES.intersection(parts) and parts[-1] not in ("id", "code", "type", "level"):
        return "numeric"
    for word in reversed(parts):
        if word in _AMOUNTS:
            return "numeric"
        glued = re.fullmatch(r"\w+id|\w+code", word) and not word.endswith(("paid", "valid"))
        if word in _CODES or word in _THINGS or word == "ids" or glued:
            return "categorical"
    return None


def is_entity(name: str) -> bool:
    """Whether it names something that a larger log would have many rows of."""
    return any(word in _THINGS or word.removesuffix("id") in _THINGS for word in words(name))


def is_event(name: str) -> bool:
    return not is_entity(name) and bool(_EVENTS.intersection(words(name)))


def is_one_of(name: str, kinds: set[str]) -> bool:
    """Whether it is the id of one of these, like `user` or `userId`, and no attribute of it."""
    parts = [word for word in words(name) if word not in ("id", "token", "key", "hash", "uuid")]
    return len(parts) == 1 and parts[0] in kinds


def is_time(name: str) -> bool:
    return bool(_TIMES.intersection(words(name)) or re.search("timestamp|datetime", name, re.I))


def is_event_time(name: str) -> bool:
    return not _NOT_THE_EVENT.search(name)


def is_version(name: str) -> bool:
    return bool({"build", "ver", "version"}.intersection(words(name)))


def is_outcome(name: str) -> bool:
    """Whether it names how long somebody stayed, and is no summary of earlier rows."""
    parts = words(name)
    stays = re.search(r"dwell|(play|watch|stay|read)_?(time|sec|ms|dur|ratio)", "_".join(parts))
    return bool(stays) and not (_AGGREGATES | _HISTORIES).intersection(parts)


def is_history(name: str) -> bool:
    return bool(_HISTORIES.intersection(words(name)))


def is_list(name: str) -> bool:
    return bool(
        {"list", "seq", "tag", "tags", "hist", "history", "ids", "keywords"}.intersection(
            words(name)
        )
    )
