"""Fuzzy matching of sample ids that are spelled differently in different tables.

An *affix match* differs by a path, a file extension or a prefix or suffix that a pipeline added,
and is joined automatically. A *near match* may be a different sample, so the user is asked.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import pandas as pd

_MAX_FUZZY_IDS = 5000  # `count_shared_ids` compares more ids than this only exactly
_PREFIX = re.compile(r"^(.*[/\\]|(lfq intensity|intensity|ibaq|area|abundance):? )", re.I)
_SUFFIX = re.compile(
    r"(?<=.)([._]?aligned\..*|[._](sorted|dedup|markdup|trimmed|counts?|htseq|profile|metaphlan)|"
    r"\.(bam|sam|cram|raw|d|wiff2?|dia|mzx?ml|cdf|cel|fcs|fastq|fq|gz|txt|tsv)|"
    r"_S\d+_L\d{3}(_R[12])?(_001)?| peak (area|height))+$",
    re.IGNORECASE,
)
_TCGA_BARCODE = re.compile(
    r"TCGA[.-](\w\w)[.-](\w{4})(?:[.-](\d\d)[A-Z]?(?:[.-].*)?)?", re.IGNORECASE
)


def strip_id_affixes(sample_id: str) -> str:
    r"""Remove known prefixes, suffixes and leading zeros, and truncate TCGA barcodes to the sample.

    Parameters
    ----------
    sample_id : str

    Returns
    -------
    str

    Examples
    --------
    >>> strip_id_affixes(r"D:\runs\liver 1.raw"), strip_id_affixes("LFQ intensity 007")
    ('liver 1', '7')
    >>> strip_id_affixes("TCGA-AB-1234-01A-11R-A1-07")
    'TCGA-AB-1234-01'
    """
    stripped_id = _SUFFIX.sub("", _PREFIX.sub("", sample_id))
    if barcode := _TCGA_BARCODE.fullmatch(stripped_id):
        return "-".join(["TCGA", *filter(None, barcode.groups())]).upper()
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", stripped_id)


def normalize_id(sample_id: str) -> str:
    """Remove what R, Excel or manual entry may change: case, separators, zero padding, an X prefix.

    Parameters
    ----------
    sample_id : str

    Returns
    -------
    str
        Lower-case tokens, separated by spaces.

    Examples
    --------
    >>> {normalize_id(sample_id) for sample_id in ("A-01", "a.1", "A 001")}, normalize_id("X007")
    ({'a 1'}, '7')
    """
    stripped_id = re.sub(r"^X(?=\d)", "", strip_id_affixes(sample_id))
    tokens = re.findall(r"\d+|[^\W\d_]+", stripped_id.casefold())
    return " ".join(token.lstrip("0") or "0" for token in tokens)


def _index_by_unique_key(ids: Iterable[str], compute_key: Callable[[str], str]) -> dict[str, str]:
    """Map each key to its id, omitting the keys that several ids share."""
    keys = {sample_id: compute_key(sample_id) for sample_id in ids}
    key_counts = Counter(keys.values())
    return {key: sample_id for sample_id, key in keys.items() if key_counts[key] == 1}


def _find_unmatched_ids(ids: pd.Index, reference_ids: pd.Index) -> tuple[list[str], list[str]]:
    """Return the ids that occur only in `ids`, and those that occur only in `reference_ids`."""
    ids, reference_ids = ids.unique(), reference_ids.unique()
    return ids[~ids.isin(reference_ids)].tolist(), reference_ids[~reference_ids.isin(ids)].tolist()


def find_affix_matches(ids: pd.Index, reference_ids: pd.Index) -> dict[str, str]:
    """Match ids to the reference ids from which they differ only by a prefix or suffix.

    Parameters
    ----------
    ids, reference_ids : Index of str
        Ids that occur in both are skipped.

    Returns
    -------
    dict of str to str
        The reference id of each matched id. Several ids may have the same one.
    """
    unmatched_ids, unmatched_references = _find_unmatched_ids(ids, reference_ids)
    if not (unmatched_ids and unmatched_references):
        return {}
    references_by_key = _index_by_unique_key(unmatched_references, strip_id_affixes)
    matches = {
        sample_id: references_by_key[key]
        for sample_id in unmatched_ids
        if (key := strip_id_affixes(sample_id)) in references_by_key
    }
    shared_count = ids.nunique() - len(unmatched_ids) + len(matches)
    # Unknown affixes are accepted only if the table uses few of them, consistently.
    if shared_count < min(ids.nunique(), len(reference_ids)) / 2:
        remaining_ids = [sample_id for sample_id in unmatched_ids if sample_id not in matches]
        contained_keys = _find_contained_keys(remaining_ids, references_by_key)
        affixes = {
            "" if _TCGA_BARCODE.match(sample_id) else sample_id.replace(key, "")
            for sample_id, key in contained_keys.items()
        }
        if len(affixes) <= max(1, len(contained_keys) / 4):
            matches |= {
                sample_id: references_by_key[key] for sample_id, key in contained_keys.items()
            }
    return matches


def _find_contained_keys(ids: list[str], keys: dict[str, str]) -> dict[str, str]:
    """Map each id to the longest non-numeric key that it contains as whole tokens, if unique."""
    contained_keys = {}
    for sample_id in ids:
        candidates = {
            span for span in _iterate_token_spans(sample_id) if span in keys and not span.isdigit()
        }
        maximal_keys = [
            key
            for key in candidates
            if not any(key != other and key in other for other in candidates)
        ]
        if len(maximal_keys) == 1:
            contained_keys[sample_id] = maximal_keys[0]
    return contained_keys


def _iterate_token_spans(sample_id: str) -> Iterator[str]:
    """Yield each substring that starts and ends at a boundary of the last 24 tokens."""
    bounds = [token.span() for token in re.finditer(r"[^\W_]+", sample_id)][-24:]
    for token_index, (start, _) in enumerate(bounds):
        yield from (sample_id[start:end] for _, end in bounds[token_index:])


def find_near_matches(
    ids: pd.Index, reference_ids: pd.Index, are_disjoint: bool = False
) -> dict[str, str]:
    """Match ids one-to-one to the reference ids from which they differ only in spelling.

    Parameters
    ----------
    ids, reference_ids : Index of str
        Ids that occur in both are skipped.
    are_disjoint : bool
        Whether the tables have no id in common. If so, ids also match if they differ by a token
        that all ids of a table have, or contain the reference id among varying tokens.

    Returns
    -------
    dict of str to str
        The reference id of each matched id.
    """
    unmatched_ids, unmatched_references = _find_unmatched_ids(ids, reference_ids)
    if not (unmatched_ids and unmatched_references):
        return {}
    ids_by_key = _index_by_unique_key(unmatched_ids, normalize_id)
    references_by_key = _index_by_unique_key(unmatched_references, normalize_id)
    if are_disjoint and not ids_by_key.keys() & references_by_key.keys():
        matches = _find_contained_keys(
            unmatched_ids, {reference: reference for reference in unmatched_references}
        )
        if len(matches) >= len(unmatched_ids) / 2:
            one_to_one_ids = _index_by_unique_key(matches, matches.__getitem__).values()
            return {sample_id: matches[sample_id] for sample_id in one_to_one_ids}
        ids_by_key = _remove_common_tokens(ids_by_key)
        references_by_key = _remove_common_tokens(references_by_key)
    return {
        sample_id: references_by_key[key]
        for key, sample_id in ids_by_key.items()
        if key in references_by_key
    }


def _remove_common_tokens(ids_by_key: dict[str, str]) -> dict[str, str]:
    """Remove the tokens that all keys have, if there are at least three keys."""
    common_tokens = set[str]()
    if len(ids_by_key) >= 3:
        common_tokens = set.intersection(*(set(key.split()) for key in ids_by_key))
    return {
        " ".join(token for token in key.split() if token not in common_tokens): sample_id
        for key, sample_id in ids_by_key.items()
    }


def _have_similar_tokens(first_ids: pd.Index, second_ids: pd.Index) -> bool:
    """Compare the words of a few ids: a cheap filter that rejects most pairs of candidates."""

    def sample_words(ids: pd.Index) -> list[list[str]]:
        sampled_ids = ids[:: 1 + len(ids) // 12]
        return [re.findall(r"[^\d ]+", normalize_id(sample_id)) for sample_id in sampled_ids]

    def occur_in_ids(word_lists: list[list[str]], ids: pd.Index) -> bool:
        text = " ".join(ids.tolist()).casefold()
        return any(words and all(word in text for word in words) for words in word_lists)

    first_words, second_words = sample_words(first_ids), sample_words(second_ids)
    if [] in first_words and [] in second_words:  # Both have purely numeric ids.
        return True
    return occur_in_ids(first_words, second_ids) or occur_in_ids(second_words, first_ids)


def count_shared_ids(first_ids: pd.Index, second_ids: pd.Index, allow_near_matches: bool) -> int:
    """Count the ids of two tables that could name the same samples.

    Parameters
    ----------
    first_ids, second_ids : Index of str
        Each without duplicates.
    allow_near_matches : bool
        Whether to add affix or near matches if fewer than half of the ids match exactly.

    Returns
    -------
    int
    """
    exact_count = int(first_ids.isin(second_ids).sum())
    min_count, max_count = sorted((len(first_ids), len(second_ids)))
    if not allow_near_matches or 2 * exact_count >= min_count:
        return exact_count
    if max_count > _MAX_FUZZY_IDS or not _have_similar_tokens(first_ids, second_ids):
        return exact_count
    return exact_count + max(
        len(find_affix_matches(first_ids, second_ids)),
        len(find_affix_matches(second_ids, first_ids)),
        len(find_near_matches(first_ids, second_ids)),
    )
