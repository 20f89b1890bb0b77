"""Ranks with BM25 the passages that are visible to one customer."""

import math
from collections.abc import Mapping, Sequence

lazy import numpy as np
lazy from numpy.typing import NDArray

from bot.retrieval.postings import Segment
from bot.retrieval.protocol import MAX_PASSAGES, Passage
from bot.retrieval.query_writer import sample_articles
from bot.retrieval.splitting import split_passages
from bot.retrieval.terms import count_terms
from storage.domain.configuration import Article

BM25_K1 = 1.5
BM25_B = 0.75
MIN_RELATIVE_SCORE = 0.3  # a passage must exceed this fraction of the best score to be returned
_EXCLUDED = (
    -1
)  # the index of an extra last element, which collects the scores of hidden and outdated passages
type WeightedTexts = Sequence[tuple[str, float]]


class PassageIndex:
    """A search index of `articles`, which are keyed by digest. Other articles in `segments` affect no score."""

    def __init__(self, articles: Mapping[str, Article], segments: Sequence[Segment]) -> None:
        self._articles = articles
        self.article_samples = sample_articles(articles.values())
        self._passage_keys: list[tuple[str, int]] = []
        # For each segment, an array that maps its passage indexes to indexes in `_passage_keys`.
        self._index_maps = {segment: np.full(len(segment.passage_lengths), _EXCLUDED) for segment in segments}
        lengths = []
        for digest in articles:
            segment = next(segment for segment in segments if digest in segment.passage_ranges)
            for index_in_article, index_in_segment in enumerate(segment.passage_ranges[digest]):
                self._index_maps[segment][index_in_segment] = len(self._passage_keys)
                self._passage_keys.append((digest, index_in_article))
                lengths.append(segment.passage_lengths[index_in_segment])
        relative_lengths = np.array([*lengths, 0]) * len(lengths) / max(sum(lengths), 1)
        self._length_norms = BM25_K1 * (1 - BM25_B + BM25_B * relative_lengths)

    @property
    def fits_in_prompt(self) -> bool:
        """Whether the index has at most MAX_PASSAGES passages."""
        return len(self._passage_keys) <= MAX_PASSAGES

    def search_passages(self, queries: Sequence[tuple[WeightedTexts, float]]) -> list[Passage]:
        """Return the best passages, or all of them in ranked order if they fit in a prompt.

        Each query's scores are scaled so that its best equals its weight, and then summed.
        """
        scores = np.zeros(len(self._passage_keys))
        for texts, weight in queries:
            if (query_scores := self._compute_scores(texts)).any():
                scores += weight * query_scores / query_scores.max()
        top_indexes = np.argsort(-scores, kind="stable")[:MAX_PASSAGES]
        if not self.fits_in_prompt:
            top_indexes = top_indexes[scores[top_indexes] > MIN_RELATIVE_SCORE * scores.max()]
        return [self._create_passage(*self._passage_keys[index]) for index in top_indexes]

    def _compute_scores(self, texts: WeightedTexts) -> NDArray[np.floating]:
        term_weights: dict[int, float] = {}
        for text, weight in texts:
            for term in count_terms(text):
                term_weights[term] = term_weights.get(term, 0) + weight
        passage_count = len(self._passage_keys)
        scores = np.zeros(passage_count + 1)
        for term, weight in term_weights.items():
            matches, document_frequency = [], 0
            for segment, index_map in self._index_maps.items():
                segment_indexes, frequencies = segment.find_postings(term)
                matches.append((passage_indexes := index_map[segment_indexes], frequencies))
                document_frequency += int(np.count_nonzero(passage_indexes != _EXCLUDED))
            idf = math.log((passage_count + 1) / (document_frequency + 0.5))
            for passage_indexes, frequencies in matches:
                np.add.at(
                    scores,
                    passage_indexes,
                    weight * idf * frequencies / (frequencies + self._length_norms[passage_indexes]),
                )
        return scores[:_EXCLUDED]

    def _create_passage(self, digest: str, index: int) -> Passage:
        article = self._articles[digest]
        return Passage(f"{digest}-{index}", article, split_passages(article.body)[index])
