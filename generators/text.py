"""Splits text into words, stems, names, sentences and chunks, and finds a reply's reasoning. The judge uses it too."""

import unicodedata
from collections.abc import Iterator
from functools import lru_cache

import regex as re  # Its \w takes the vowel signs of Indic scripts.

STOP_WORDS = frozenset(
    """a about after all almost also although am among an and another any approximately are around as at
    be because been before being between both but by called can cannot circa could did do does during
    each either for from had has have having he her here hers herself him himself his how however i if
    in inside into is it its itself just known later many may me might more most much must my name named
    near nearly neither never no nobody none nor not nothing of on once one only onto or other our out
    over per please roughly s several shall she should since so some such tell than that the their them
    themselves then there these they this those though through throughout to too under until up upon
    very via was we were what when where whereas whether which while who whom whose why will with within
    would yes you your""".split()  # noqa: SIM905
)
UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""Scripts written without spaces between words, for a character class of the `regex` package."""
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese: each character counts as a word.
# Accents, the optional vowels of Hebrew and Arabic, and characters that do not show.
_ACCENT = re.compile(r"[\u0300-\u036f\p{Default_Ignorable_Code_Point}]|(?=\p{Mn})[\u0591-\u06ed]")
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+")
_WHOLE_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]+(?:(?:-|(?<=\\d)[.,](?=\\d))[^\\W_{_UNSPACED}]+)*")
PARTICLES = frozenset("al bin da de del della den der di du el ibn la le van von".split())  # noqa: SIM905
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_TOKEN = re.compile(r"(?:[^\W\d_]\.){1,4}(?![^\W\d_]\b)|[^\W_]+(?:-[^\W_]+)*|\S")
_SENTENCE_END = re.compile(r"(?<=[.!?])[\"”’)]?\s+(?=[\"“(]?[^\Wa-z])|(?<=[。！？।])|\n\s*\n")
_ABBREVIATION = re.compile(r"\b(?:[A-Z]|Mr|Mrs|Ms|Dr|St|Jr|Sr|Mt|No|vs|c|ca)\.$")
_CODE_LINE = re.compile(
    r"[;{}]\s*$|^\s*(?:def|class|import|return|#include|fn|func|const|let)\b|\w\(.*\):?\s*$|^\s*[\w.]+ [-+:]?= "
)
_CHUNK_WORDS = 60
_CHUNK_CHARACTERS = 900
# Tags around reasoning, Mistral's and Gemma's markers, and gpt-oss's channels, with or without their special tokens.
_CHANNEL = r"(?:<\|end\|>\s*)?(?:<\|start\|>assistant)?<\|channel\|>"
_REASONING = r"(?:\w{1,12}:)?(?:think(?:ing)?|thoughts?|reason(?:ing)?|reflection|scratchpad)"
_MARKER = re.compile(
    rf"""(?P<closes>(?i:[<◁][|｜]?(?:/|end_(?:of_)?){_REASONING}[|｜]?[>▷])|\[/THINK\]|<channel\|>
        |{_CHANNEL}final(?:[^<]{{0,20}}<\|constrain\|>\w+)?\s*<\|message\|>|assistantfinal|\Afinal(?=[A-Z\d*]))
    |(?P<opens>(?i:[<◁][|｜]?(?:(?:begin|start)_(?:of_)?)?{_REASONING}[|｜]?[>▷])|\[THINK\]|
        <\|channel>|{_CHANNEL}|\Aanalysis(?=[A-Z"“]))
    |<\|(?:return|end|(?i:(?:begin|start|end)_(?:of_)?(?:solution|response|answer)))\|>""",
    re.VERBOSE,
)


def words(text: str) -> list[str]:
    """A text's words, in lower case and without accents. Marks that make another letter, such as vowel signs, stay."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return list(_WORD.findall(text.casefold()))


def new_words(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each content word at its first occurrence, where a model cannot copy it from the text."""
    seen = set[str]()
    for word in _WHOLE_WORD.finditer(text):
        if not (word_stems := stems(word[0])) <= seen:
            yield word.span()
        seen |= word_stems


@lru_cache(maxsize=1 << 16)
def stem(word: str) -> str:
    """The Snowball stem of a lower-case English or Russian word. A word in another script stays as it is."""
    from snowballstemmer import stemmer

    return str(stemmer("english" if word.isascii() else "russian").stemWord(word))


def stems(text: str) -> frozenset[str]:
    """The stems of a text's content words."""
    return frozenset(stem(word) for word in words(text) if _is_content(word))


def is_unspaced(text: str) -> bool:
    """Whether a text has Chinese, Japanese or Thai characters, which are written without spaces."""
    return bool(re.search(f"[{_UNSPACED}]", text))


def content_words(text: str) -> frozenset[str]:
    """A text's words without stop words, and without a plural s."""
    return frozenset(word.removesuffix("s") if len(word) > 3 else word for word in words(text) if _is_content(word))


def _is_content(word: str) -> bool:
    return word not in STOP_WORDS and (len(word) > 1 or word.isdigit() or not word.isascii())


def has_phrase(text: str, phrase: str) -> bool:
    """Whether the words of `phrase` stand together in `text`, in any case."""
    return f" {' '.join(words(phrase))} " in f" {' '.join(words(text))} "


def same_answer(first: str, second: str) -> bool:
    """Whether the words of one answer are all in the other, as with "Tolkien" and "J. R. R. Tolkien"."""
    if is_unspaced(first + second):  # One name's characters are often among another's.
        return words(first) == words(second)
    a, b = (content_words(text) or frozenset(words(text)) for text in (first, second))
    return bool(a and b) and (a <= b or b <= a)


def names(text: str, *, opening_word: bool = False) -> list[str]:
    """A text's proper names: its runs of capitalised words. One word that opens a sentence needs `opening_word`."""
    tokens = list(_TOKEN.finditer(text))
    found, start = [], 0
    while start < len(tokens):
        end = start
        while end < len(tokens) and (
            _is_capitalised(tokens[end][0])
            or (start < end < len(tokens) - 1 and tokens[end][0] in PARTICLES and tokens[end + 1][0][0].isupper())
        ):
            end += 1
        before = start - 2 if start and tokens[start - 1][0] in '"“„«' else start - 1
        opens = before < 0 or tokens[before][0] in ".!?:¿¡"
        if end > start and (end - start > 1 or opening_word or not opens):
            found.append(text[tokens[start].start() : tokens[end - 1].end()])
        start = max(end, start + 1)
    return found


def _is_capitalised(token: str) -> bool:
    return token[0].isupper() and token.casefold() not in STOP_WORDS


def sentences(text: str) -> Iterator[str]:
    """A text's sentences, each with its white space made single spaces."""
    start = 0
    for boundary in _SENTENCE_END.finditer(text):
        if not _ABBREVIATION.search(text, max(start, boundary.start() - 5), boundary.start()):
            if sentence := " ".join(text[start : boundary.end()].split()):
                yield sentence
            start = boundary.end()
    if rest := " ".join(text[start:].split()):
        yield rest


def is_code(text: str) -> bool:
    """Whether a text is source code: a third of its lines, and at least two, look like statements."""
    lines = [line[:200] for line in text[:20_000].splitlines() if line.strip()]
    return len(lines) > 1 and sum(bool(_CODE_LINE.search(line)) for line in lines) >= max(len(lines) / 3, 2)


def chunks(text: str) -> list[str]:
    """Cuts a text into pieces of a few whole sentences or lines of code, short enough to embed and to ask about."""
    pieces: list[str] = []
    code = is_code(text)
    for sentence in filter(str.strip, text.splitlines()) if code else sentences(text):
        for part in [sentence[:_CHUNK_CHARACTERS].rstrip()] if code else _parts(sentence):
            joined = ("\n" if code else " ").join([pieces[-1], part]) if pieces else ""
            if joined and len(joined.split()) <= _CHUNK_WORDS and len(joined) <= _CHUNK_CHARACTERS:
                pieces[-1] = joined
            else:
                pieces.append(part)
    return pieces


def _parts(sentence: str) -> Iterator[str]:
    """Cuts an overlong sentence at spaces, so that each part fits in a chunk."""
    start = 0
    while len(sentence) - start > _CHUNK_CHARACTERS:
        space = sentence.rfind(" ", start + 1, start + _CHUNK_CHARACTERS)
        end = space if space > 0 else start + _CHUNK_CHARACTERS
        yield sentence[start:end].strip()
        start = end
    yield sentence[start:].strip()


def is_still_thinking(text: str) -> bool:
    """Whether a reply ends inside its reasoning, and has said nothing outside it."""
    kinds = [marker.lastgroup for marker in _MARKER.finditer(text) if marker.lastgroup]
    return kinds[-1:] == ["opens"] and not without_reasoning(text).strip()


def without_reasoning(text: str) -> str:
    """A reply with its reasoning replaced by spaces. Reasoning may lack its opening or its closing marker."""
    pieces: list[str] = []
    position, thinking = 0, False
    for marker in _MARKER.finditer(text):
        hidden = thinking or (marker["closes"] and position == 0)
        before = text[position : marker.start()]
        pieces += [" " * len(before) if hidden else before, " " * len(marker[0])]
        position, thinking = marker.end(), bool(marker["opens"]) or (thinking and not marker["closes"])
    return "".join(pieces) + (" " * (len(text) - position) if thinking else text[position:])


def with_reasoning(reasoning: str, answer: str) -> str:
    """Joins a server's reasoning and answer into one reply. The reasoning is closed only if there is an answer."""
    return f"<think> {_MARKER.sub(' ', reasoning)}" + f"</think>{answer}" * bool(answer.strip())


def opening_line(reply: str) -> str:
    """The first line of a reply."""
    return reply.strip().partition("\n")[0].strip()
