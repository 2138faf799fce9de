"""Taking credentials out of a command or URL before it is recorded. In doubt, it takes too much.

The quoting around a credential stays, because the report parses the recorded command again.
"""

import re
import shlex
from collections.abc import Iterable

from broker.policy.actions import Action

REDACTED = "REDACTED"  # A plain word, so that a recorded command parses as the original did.
MAX_RECORDED = 4000

_SECRET_WORD = (
    r"(?:token|secret|passw(?:or)?d|passphrase|_pwd|[_-]pass|credentials?|auth|signature|\bsig|cookie"
    r"|(?:api|access|private|secret|account|encryption|master|license|signing)[_-]?key)"
)
_NAME = rf"{_SECRET_WORD}(?:[_-]?(?:key|id|value|string|base))?"
_BARE = r"""(?:[^\s"'`&;|<>()\\]|\\[^\s"])"""
# A quote with a space after it ends a string, as in `grep "token=" a "b"`. A variable is no credential.
_VALUE = (
    r"""(?!\\?"?\$[A-Za-z_{(])(?:\\"[^"\\]++\\"|"(?![\s;|&)])(?>(?:[^"\\]|\\.)+)"|\$?'(?![\s;|&)])[^']++'"""
    rf"|(?!=)(?>{_BARE}+))"
)
_ARGUMENT = rf"(?!-){_VALUE}"
_LATER = r"\b[^|;&\n]{0,300}?\s"  # further on in the same command
_PREFIXES = (
    r"gh[pousr]_|github_pat_|gl(?:pat|rt|dt)-|sk-|[sr]k_(?:live|test)_|whsec_|xox[a-z]-|xapp-|npm_|pypi-|hf_"
    r"|AIza|ya29\.|hv[sb]\.|SG\.|dop_v1_|dckr_pat_|shpat_|lin_api_|AGE-SECRET-KEY-"
)
# Group 1 is what stays in front of the credential.
_PATTERNS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"()-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,9}-----"
        r"(?>(?:[^-\"']|-(?!----))*)(?:-----END [A-Z ]{0,40}-----)?",
        r"(://[^\s/:@]{0,200}:)(?!\$[A-Z_{(]|\d{1,5}/)[^\s\"']{1,500}(?=@[\w\[])",
        r"(https?://)[^\s/:@$]{16,500}(?=(?::\w{0,20})?@)",
        r"(hooks\.slack\.com/services/|discord\.com/api/webhooks/|api\.telegram\.org/bot)[\w/:-]+",
        r"((?:authorization|cookie): *+(?>(?:(?:bearer|basic|token) +)?))"
        r"(?!\$)(?>(?:[^\"'\n\\]|\\(?!\"))+)(?=\\?[\"']|$)",
        r"(\bbearer +)(?=[^\s\"']{0,80}\d)[\w.~+/=-]{8,}",
        rf"([?&](?:{_NAME}|key|code)=)(?!\$)[^\s\"'&#]+",
        rf"((?:{_NAME}|(?-i:_KEY|\bPASS|_PAT))(?:\\?[\"'] ?[=:] ?|=| = (?=\\?[\"'])))(?!REDACTED){_VALUE}",
        # A header or a YAML key. In prose (`auth: fix the login`), more words follow.
        rf"({_NAME}: *+)(?:[\"'][^\s\"']++[\"']|(?!\$)(?>{_BARE}+)(?=\\?[\"'\n]|$| +[|-]| +https?:))",
        rf"((?:(?<![\w-])--?+(?!no-)[\w-]{{0,40}}?|\baws_\w{{0,20}}?|:_(?:auth)?){_NAME} +){_ARGUMENT}",
        rf"(\b(?:curl|wget|https?|xh){_LATER}"
        rf"(?:-[a-z]{{0,5}}u|-a|--(?:proxy-)?user)[ =]?[\"']?[^\s:\"']{{0,200}}:)"
        rf"(?!\$)(?:[^\"'\n]++(?=[\"'](?:\s|$))(?<![ =])|(?>{_BARE}+))",
        rf"(\bcurl{_LATER}(?-i:-b) +){_ARGUMENT}",
        rf"(\b(?:mysql\w{{0,8}}|mariadb|7z){_LATER}(?-i:-p)){_VALUE}",
        rf"(\b(?:sshpass|mongo\w{{0,8}}|twine|(?:docker|podman|registry|az|oc) login)"
        rf"(?:{_LATER}| )(?-i:-p) *){_ARGUMENT}",
        rf"(\b(?:redis-cli{_LATER}-a|(?:un)?zip{_LATER}(?-i:-P)"
        rf"|openssl{_LATER}-k|ssh-keygen{_LATER}(?-i:-[NP])) +){_ARGUMENT}",
        rf"(\bsecret set{_LATER}(?:-b|--body)[ =]|\bput-parameter{_LATER}--value[ =]"
        rf"|\bvault login +){_ARGUMENT}",
        rf"(\bhtpasswd -\w{{0,4}}b\w{{0,4}} \S{{1,200}} \S{{1,200}} |\bpass:"
        rf"|--from-literal[= ][\w.-]{{1,80}}=){_VALUE}",
        r"(\b(?:password|identified by) +)'[^'\s][^']*+'",
        rf"(\b(?:echo|printf) +(?:(?:-n|'%s') +)?){_ARGUMENT}(?= *\|[^|;&\n]{{0,200}}?"
        r"(?:--password-stdin|--with-token|secret set|sudo -S|chpasswd))",
        rf"((?:--password-stdin|--with-token|secret set)[^|;&\n<]{{0,200}}<<< *){_VALUE}",
        rf"()(?<![\w-])(?-i:{_PREFIXES})(?=[\w.-]{{0,80}}(?-i:[A-Z0-9]))[\w-]{{16,}}(?:\.[\w-]{{16,}})?",
        r"()(?<![\w-])(?-i:A[KS]IA[A-Z0-9]{16}\b|eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)",
    )
]
# A long run with no known shape. With slashes, only one of the length of an AWS key: the rest are paths.
_LONG_RUN = re.compile(r"(?<![\w/+.~-])(?!/)[A-Za-z0-9+/]{40}(?![\w/+.-])|[A-Za-z0-9+]{32,}")
_QUOTE = re.compile(r"""\\"|["']|\$'|""")


def redact(text: str, values: Iterable[str] = ()) -> str:
    """`values` are credentials that are known, whatever they look like."""
    for value in sorted(filter(None, values), key=len, reverse=True):  # one may hold another
        text = text.replace(value, REDACTED)
    if len(text) > 2 * MAX_RECORDED:
        # At a word's end: half of a credential might not be recognised.
        text = text[: 2 * MAX_RECORDED].rpartition(" ")[0] or text[: 2 * MAX_RECORDED]
    for pattern in _PATTERNS:
        text = pattern.sub(_keeping_quotes, text)
    return _LONG_RUN.sub(_if_random, text)[:MAX_RECORDED]


def redact_action(action: Action, values: Iterable[str] = ()) -> Action:
    whole = " ".join((action.subject, action.path, *action.words))
    known = [value for value in values if value in whole]
    if action.capability == "shell" and not action.words:
        return Action.shell(redact(action.subject, known))
    words = _redact_words(action.words, known) if action.words else ()
    if action.capability == "shell":
        return Action.shell(shlex.join(words))
    return action._replace(
        subject=redact(action.subject, known), path=redact(action.path, known), words=words
    )


def _redact_words(words: tuple[str, ...], known: list[str]) -> tuple[str, ...]:
    """Each alone, before quoting alters it. Then together, since one word tells what the next is."""
    alone = [redact(word, known) for word in words[:MAX_RECORDED]]
    text = redact(shlex.join(alone))
    try:
        return tuple(shlex.split(text))
    except ValueError:  # cut off within quotes
        return tuple(text.split())


def _keeping_quotes(match: re.Match[str]) -> str:
    opening = _QUOTE.findall(match[0][len(match[1]) :][:2])[0].removeprefix("$")
    return f"{match[1]}{opening}{REDACTED}{opening}"


def _if_random(match: re.Match[str]) -> str:
    """Hashes have one case. Names have whole words, so they seldom change between kinds of character."""
    run = match[0]
    pieces = re.findall("[A-Z]?[a-z]+|[A-Z]+|[0-9]+", run)
    return REDACTED if run != run.lower() and run != run.upper() and len(pieces) * 3.5 > len(run) else run
