"""Judges: is a response right, and if not, in what way is it wrong?"""

from audit.scoring.judge.lexical import key_end, key_in_question, mentions
from audit.scoring.judge.protocol import Judge, Verdict
from audit.scoring.judge.registry import DEFAULT_JUDGE, get_judge, judge_names

__all__ = ["DEFAULT_JUDGE", "Judge", "Verdict", "get_judge", "judge_names", "key_end", "key_in_question", "mentions"]
