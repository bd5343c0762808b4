"""Labels as people type them, in `OCP_LABELS` and after `--label`."""

import re

# chat apps and wikis make quotes curly
_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}
_QUOTED = "|".join(f"{opening}[^{closing}]*{closing}" for opening, closing in _QUOTES.items())
_KEY = rf"(?:(?:{_QUOTED})[ \t]*|[^=,;\n{''.join(_QUOTES)}]+)"
_KEY_AND_SIGN = re.compile(rf"({_KEY})=[ \t]*")
_QUOTED_VALUE = re.compile(rf"({_QUOTED})(?=[\s,;]|$)")
_PLAIN_VALUE = re.compile(r"[^,;\n]*")
_SEPARATORS = re.compile(r"[\s,;]*")
_ONE_PAIR_OF_PROSE = re.compile(r"(\w[\w. -]*)=(\w(?:[^=,;]|[,;] (?=\w))*)")  # team=Sales, EMEA
_MAX_LENGTH = 100_000


def parse_labels(text: str) -> dict[str, str]:
    """Parse `KEY=VALUE` pairs into a run's labels. Ambiguous text raises a `ValueError` that names the cause.

    Commas, semicolons or line breaks separate pairs. Quotes around a key, a value or the whole text
    are dropped, since `docker --env-file` and Windows's `set` pass them on.

    Examples:
        >>> parse_labels('tenant=acme; team="Sales, EMEA"')
        {'tenant': 'acme', 'team': 'Sales, EMEA'}
    """
    labels: dict[str, str] = {}
    for key, value in _pairs(text):
        if labels.setdefault(key, value) != value:
            raise ValueError(f"the label {key!r} is given two values, {labels[key]!r} and {value!r}")
    return labels


def parse_filter(text: str) -> list[tuple[str, str]]:
    """The pairs of one `--label`, read as `parse_labels` reads them. A key may come twice."""
    if prose := _ONE_PAIR_OF_PROSE.fullmatch(text):
        return [(prose[1].strip(), prose[2].strip())]
    pairs = _pairs(text)
    if not pairs:
        raise ValueError(f"write a label as KEY=VALUE, not {text!r}")
    return pairs


def _pairs(text: str) -> list[tuple[str, str]]:
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"labels are longer than the limit of {_MAX_LENGTH:,} characters")
    text = _unquoted(text.strip())
    pairs = []
    at = _past_separators(text, 0)
    while at < len(text):
        named = _KEY_AND_SIGN.match(text, at)
        if not (named and (key := _unquoted(named[1].strip()))) or text.startswith("=", named.end()):
            raise ValueError(
                f"write a label as KEY=VALUE, not {text[at:][:60]!r}; quote a value that holds , or ;"
            )
        value, at = _value(key, text, named.end())
        pairs.append((key, value))
        at = _past_separators(text, at)
    return pairs


def _value(key: str, text: str, at: int) -> tuple[str, int]:
    """The value that starts at `at`, and where it ends."""
    if quoted := _QUOTED_VALUE.match(text, at):
        return quoted[1][1:-1], quoted.end()
    plain = _PLAIN_VALUE.match(text, at)
    assert plain is not None
    value = plain[0].strip()
    if value.startswith(tuple(_QUOTES)):
        raise ValueError(f"the quotes of the label {key!r} do not enclose its value, {value[:60]!r}")
    if "=" in value and (len(value.split()) > 1 or text[at - 1].isspace()):
        raise ValueError(
            f"the label {key!r} has the value {value[:60]!r}, which looks like several labels; "
            "put commas between labels, or quotes around the value"
        )
    return value, plain.end()


def _unquoted(text: str) -> str:
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def _past_separators(text: str, at: int) -> int:
    separators = _SEPARATORS.match(text, at)
    return separators.end() if separators else at
