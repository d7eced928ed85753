"""Makes one ranking of two: by meaning, and by keywords.

Ranks alone cannot tell a word that singles a passage out from one that it shares with the query by chance. So this
goes by scores, and only by their proportions, which leaves it the same for any store and any embedding model.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from moot.core.words import fold, terms
from moot.store.memories import Hit, searched_text

SENTENCE_END = re.compile(r"[.!?:]\s|\n")
TIE = 1e-6  # too little to do more than settle one


def merge(query: str, by_keywords: Sequence[Hit], by_meaning: Sequence[Hit], limit: int) -> list[Hit]:
    """One ranking from two, each best first. An item has the higher of its scores, and the lower settles a tie."""
    items = {item.id: item for item, _ in [*by_meaning, *by_keywords]}
    meaning, keywords = _meaning_scores(by_meaning), _keyword_scores(query, by_keywords, limit)

    def score_of(id: str) -> float:
        lower, higher = sorted([meaning.get(id, 0), keywords.get(id, 0)])
        return higher + lower * TIE / 2

    return sorted(((item, score_of(id)) for id, item in items.items()), key=lambda hit: -hit[1])


def _meaning_scores(hits: Sequence[Hit]) -> dict[str, float]:
    """From 1 for the nearest to 0 for the furthest, since each model has its own range of cosines."""
    if not hits:
        return {}
    best, worst = hits[0][1], hits[-1][1]
    return {item.id: (cosine - worst) / (best - worst) if best > worst else 0 for item, cosine in hits}


def _keyword_scores(query: str, hits: Sequence[Hit], limit: int) -> dict[str, float]:
    """As a share of the best. Ordinary words count only for their lead over the first hit that would not be shown."""
    if not hits:
        return {}
    best, chance = hits[0][1], hits[limit][1] if len(hits) > limit else 0
    names = "|".join(map(re.escape, _names_and_numbers(query)))
    exact = re.compile(rf"(?<![a-z0-9])(?:{names})(?![a-z0-9])")  # much quicker than taking each text's terms
    scores = {}
    for item, score in hits:
        if names and exact.search(fold(searched_text(item.kind, item.text, item.source))):
            # Vectors blur names and numbers, so a match of one counts in full, and wins a tie.
            scores[item.id] = score / best + TIE
        else:
            scores[item.id] = max(0, score - chance) / best
    return scores


def _names_and_numbers(query: str) -> set[str]:
    """The terms of the words that have a digit, an underscore, or a capital that does not open a sentence."""
    found: set[str] = set()
    for sentence in SENTENCE_END.split(query):
        for place, word in enumerate(sentence.split()):
            letters = word if place else word[1:]
            if re.search(r"[\d_]", word) or letters != letters.lower():
                found.update(terms(word))
    return found
