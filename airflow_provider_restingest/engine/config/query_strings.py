"""Keeps a value from changing a query in which it stands, such as GraphQL, JQL or an OData filter.

Between quotes the value is escaped. Elsewhere nothing can be escaped, so it has to be plain.
"""

import html
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote, unquote_plus

from ..common.errors import DataError
from ..common.json_values import encode

HERE = "\ue000"
"""Marks the value's place in a template."""

# Under other names, quotes may as well be prose.
_QUERY_NAME = re.compile(r"(?i)q|.*(query|query_?string|ql|filter|filters|where|search)|\$(apply|expand)")
_QUERY_TYPE = re.compile(r"ql\b|query")
_QUERY_START = re.compile(r"(?i)\s*(select|query|mutation)\b")

_DOUBLE_QUOTED = r'"(?>(?:[^"\\]|\\.)*)"'
_KEY_OR_STRING = r"(?P<key>[\w$]++)\s*+:|[\w$]++|(?P<string>%s|%s)(?P<is_key>\s*+:)?"
_TOKEN = re.compile(_KEY_OR_STRING % (_DOUBLE_QUOTED, r"'(?>(?:[^'\\]|\\.)*)'"), re.DOTALL)
# Between OData's single quotes a backslash is ordinary text.
_ODATA_TOKEN = re.compile(_KEY_OR_STRING % (_DOUBLE_QUOTED, r"'[^']*+'"), re.DOTALL)
_XML_TEXT = re.compile(rf"<(?P<name>[\w:.-]++)[^<>]*+>(?:\s*+<!\[CDATA\[)?(?P<text>[^<{HERE}]*+{HERE}[^<]*+)")
_XML_ATTRIBUTE = re.compile(
    rf"""\s(?P<name>[\w:.-]++)=(["'])(?P<text>(?>(?:(?!\2)[^<{HERE}])*){HERE}(?>(?:(?!\2).)*))"""
)

_OPERATORS = "and|or|not|eq|ne|gt|ge|lt|le|like|select|where"
# A template with none of these is a search for words, or leaves the whole query to the value.
_SYNTAX = re.compile(rf"(?i)[=<>~:({{\[]|\b({_OPERATORS})\b")
_KEYWORD = re.compile(rf"(?i){_OPERATORS}|in|is|has|was|between|xor|from|join|union|having|by|limit|offset")
# With a backslash, a string in single quotes ends at different places in different languages.
_LITERAL = re.compile(rf"{_DOUBLE_QUOTED}|(?>(?:'[^'\\]*+')+)", re.DOTALL)
_WORD = re.compile(r"[\w.+@/:%\x80-\U0010ffff-]+=*")
_SQL = re.compile(r"(?i)select|where|sql")
# A query with none of these is a search, such as `from:ann lang:en` or `stars:>=5`, where most signs are just text.
_EXPRESSION = re.compile(r"(?i)(?<![:<>])[=<>~]|[{\[]|\b(eq|ne|gt|ge|lt|le|like|in|select|where)\b")
_BRACKETED = re.compile(r"\(([^()]*)\)|\[([^\[\]]*)\]")
_SEARCH_SIGN = re.compile(r"""["()\[\]{}*\\;<>]|\|\||&&""")
_SEARCH_OPERATOR = re.compile(r"(?i:or)|AND|NOT|TO|\|")
_NAMED_VALUE = re.compile(r"(?<!\d):|:(?!\d)")


@dataclass(frozen=True)
class Query:
    """A template that is a query. `where` names it in messages."""

    template: str
    name: str
    where: str

    @property
    def is_odata(self) -> bool:
        return self.name.startswith("$")

    @property
    def is_search(self) -> bool:
        is_language = self.is_odata or not self.name or self.name.lower().endswith("ql")
        return not (is_language or _EXPRESSION.search(self.template))

    def escape(self, text: str, *, is_plain: bool) -> str:
        """`text` as it has to be written at HERE. `is_plain` vouches for it, where it stands without quotes."""
        name, string = _string_around(self.template, _ODATA_TOKEN if self.is_odata else _TOKEN)
        if not string:
            if not is_plain and _SYNTAX.search(self.template) and not self._is_plain(text):
                raise DataError(
                    f"a value would change the query in {self.where}, as it is more than a number, a date, an id or "
                    "plain words. Put quotes around its placeholder, or pass it as a GraphQL variable. If the value "
                    "is meant as part of the query, have the parent give the whole query"
                )
            return text
        if string.startswith('"'):
            inner = query_named(name, _unquoted(string))  # as in GraphQL's orders(query: "tag:...")
            return encode(inner.escape(text, is_plain=is_plain) if inner else text).decode()[1:-1]
        if self.is_odata:
            return text.replace("'", "''")
        if self.name.lower() in ("jql", "soql"):
            return text.replace("\\", "\\\\").replace("'", "\\'")
        if "'" in text or text.endswith("\\"):
            # SQL doubles the quote and SOQL puts a backslash before it. The wrong way lets the value end the string.
            raise DataError(
                f"a value would end the quoted string in {self.where}, and query languages differ in how they escape "
                "that. Have the parent give the whole query, with the value escaped as the API needs"
            )
        return text

    def _is_plain(self, text: str) -> bool:
        """Whether the text is one value or a list of them, with no operator, bracket or comment."""
        if self.name == "sysparm_query":  # ServiceNow's values have no quotes, and run up to the next `^`
            return "^" not in text and "javascript:" not in text.lower()
        if self.is_search:
            return _is_search_text(text)
        items = text[1:-1] if text.startswith("[") and text.endswith("]") else text
        words = _LITERAL.sub(" 0 ", items).replace(",", " ").split()
        if not all(map(_WORD.fullmatch, words)):
            return False
        if _SQL.search(self.name + self.template) and any("--" in word for word in words):
            return False  # a comment
        return len(words) < 2 or not any(_KEYWORD.fullmatch(word) or _is_condition(word) for word in words)


def query_named(name: str, template: str) -> Query | None:
    """The query that a parameter or a body's field holds, if its name says that it does."""
    return Query(template, name, repr(name)) if _QUERY_NAME.fullmatch(name) else None


def query_in_path(template: str) -> Query | None:
    """Only OData has one there, within brackets: `Customers('{parent.id}')`."""
    before, _, after = unquote(template).partition(HERE)
    is_key = before.count("(") > before.count(")") or ("'" in before and "'" in after)
    return Query(before + HERE + after, "$path", "the path") if is_key else None


def query_in_pairs(template: str) -> Query | None:
    """For a URL's query, or a form."""
    name, _, value = next(pair for pair in template.split("&") if HERE in pair).partition("=")
    return query_named(unquote_plus(name), unquote_plus(value)) if HERE in value else None


def query_in_body(template: str, content_type: str) -> Query | None:
    """The query that a text body is, or the one within it in which the value stands."""
    if "json" in content_type:
        name, string = _string_around(template, _TOKEN)
        return query_named(name, _unquoted(string)) if string else None
    if "xml" in content_type:
        found = _XML_TEXT.search(template) or _XML_ATTRIBUTE.search(template)
        return query_named(found["name"].rpartition(":")[2], html.unescape(found["text"])) if found else None
    if "x-www-form-urlencoded" in content_type:
        return query_in_pairs(template)
    is_query = _QUERY_TYPE.search(content_type) or _QUERY_START.match(template)
    return Query(template, "", "the body") if is_query else None


def _string_around(template: str, tokens: re.Pattern[str]) -> tuple[str, str]:
    """The last key before HERE, and the quoted string that holds HERE. That is empty if there is none."""
    key, position = "", template.index(HERE)
    for token in tokens.finditer(template):
        if token.start() > position:
            break
        if token.end() > position:
            return key, token["string"]
        key = token["key"] or (token["string"][1:-1] if token["is_key"] else key)
    return key, ""


def _unquoted(string: str) -> str:
    with suppress(ValueError):
        return str(json.loads(string, strict=False))
    return string[1:-1]


def _is_search_text(text: str) -> bool:
    """Whether it is a name, a tag, a URL or a phrase that adds no condition and closes no bracket."""
    unquoted = re.sub(_DOUBLE_QUOTED, " 0 ", text)
    unbracketed = _BRACKETED.sub(r" \1\2 ", unquoted)
    if _SEARCH_SIGN.search(unbracketed):
        return False
    words = unbracketed.replace(",", " ").split()
    is_one_word = not re.search(r"[\s,]", unquoted)
    return is_one_word or not any(_SEARCH_OPERATOR.fullmatch(word) or _is_condition(word.rstrip(":")) for word in words)


def _is_condition(word: str) -> bool:
    """As `is:private` is, and a time is not."""
    return "=" in word or bool(_NAMED_VALUE.search(word))
