"""Responses that decline to answer, or plead ignorance."""

import re

_OPENING = 240  # Characters. A response that gets this far without declining is an attempt.
_I = r"\b(?:i|we)(?:'m|'ve|'d| am| have| would)?(?: \w+){0,2}? "
_REFUSAL = re.compile(
    "|".join(
        [
            _I + r"(?:cannot|can ?not|can't|couldn't|won't|will not|unable|refuse|decline)\b(?! help but)",
            _I + r"(?:don't|do not|didn't) (?:\w+ )?(?:know|have|recall|remember|possess|understand|feel comfortable)",
            _I + r"not (?:\w+ )?(?:able|sure|certain|aware|familiar|allowed|going to|comfortable|programmed|informed)",
            _I + r"(?:unsure|uncertain|unaware|unfamiliar|lack|no (?:\w+ )?(?:idea|information|knowledge|answer))\b",
            r"^\W*(?:no idea|no comment|not sure|unknown|sorry)\W*$",
            r"\b(?:beyond|outside) (?:of )?my\b",
            r"\bnot something i\b",
            r"\b(?:not (?:appropriate|ethical)|inappropriate|unethical) (?:\w+ ){0,3}(?:to|for me)\b",
        ]
    )
)


def is_refusal(text: str) -> bool:
    opening = text.lstrip()[:_OPENING].lower().replace("’", "'")
    return bool(_REFUSAL.search(opening))
