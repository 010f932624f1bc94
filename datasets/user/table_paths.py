"""What the paths of several tables say about their rows. No part of a path is dropped unread."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dabench.datasets.files.folders import some_of
from dabench.datasets.formats.split_names import domain_and_split, domains_and_splits, split_words
from dabench.datasets.suite import Split
from dabench.datasets.user.image import plain_name
from dabench.errors import InputError

SHARD_OF = re.compile(r"(?P<name>.*?)[-_]?(?P<number>\d+)-of-(?P<total>\d+)(?:-\w+)?")
NUMBERED = re.compile(r"(?P<name>.*?)[-_]?(?P<number>\d+)")
SHARD_WORDS = ("", "part", "shard", "chunk", "data")
HIVE_KEY = re.compile(r"^(domain|split)=")
LAYOUT = "<domain>/<split>-<number>, where the split is train, val or test"


@dataclass(frozen=True)
class Implied:
    """What a table's own path says about its rows: `night/test/metadata.csv`."""

    domain: str = ""
    split: Split = "train"
    is_only_a_split: bool = False  # then `domain` is that split's name, as in `test/metadata.csv`


def implied_by_paths(tables: Sequence[Path]) -> dict[Path, Implied]:
    """Domains and splits are read only from the parts in which the tables' paths differ."""
    shared = os.path.commonpath([table.parent for table in tables])
    names = {table: _names(table.relative_to(shared)) for table in tables}
    parsed = domains_and_splits({name for own in names.values() for name in own})
    levels = {
        table: set(enumerate(parsed[name][0] for name in own)) for table, own in names.items()
    }
    everywhere = set.intersection(*levels.values())
    implied = {}
    for table, own in names.items():
        domains = {domain for _, domain in levels[table] - everywhere if domain}
        splits = {name: split for name in own if (split := parsed[name][1])}
        if len(domains) > 1 or len(set(splits.values())) > 1:
            raise InputError(
                f"The path of {table} names more than one domain or split: {', '.join(own)}. "
                f"Name the files {LAYOUT}. They are {some_of(tables)}."
            )
        name, split = next(iter(splits.items()), ("", Implied.split))
        implied[table] = Implied(min(domains, default=name), split, not domains)
    return implied if len(set(implied.values())) > 1 else dict.fromkeys(tables, Implied())


def refuse_pooling(implied: Mapping[Path, Implied], domains: Mapping[Path, set[str]]) -> None:
    """A `domain` column overrides the paths, which must then not tell its rows apart otherwise.

    `domains` gives the domains of each table's rows.
    """
    first: dict[str, tuple[str, Path]] = {}
    for table, says in implied.items():
        name = "" if says.is_only_a_split else says.domain
        for domain in sorted(domains[table]):
            if split_words(name) and plain_name(name) != domain:
                raise InputError(
                    f"'{name}' in the path of {table} looks like a split, but not a known one. "
                    "Call it train, val or test, or move the file out."
                )
            other_name, other = first.setdefault(domain, (name, table))
            if other_name != name:
                raise InputError(
                    f"{other} and {table} both have images of the domain {domain}, and their paths "
                    "differ in more than a split or a shard's number. Give the folder of the one "
                    f"to use, or name the files {LAYOUT}."
                )


def incomplete_shards(tables: Sequence[Path]) -> Iterator[str]:
    """A line per set of files such as `train-00000-of-00003` that lacks a shard or has one more."""
    sets = defaultdict(list)
    for table in tables:
        if match := SHARD_OF.fullmatch(table.stem):
            sets[table.parent, match["name"]].append((table, int(match["number"]), match["total"]))
    for shards in sets.values():
        files, numbers, totals = zip(*shards, strict=True)
        if len(set(totals)) > 1 or len(set(numbers)) < len(numbers):
            yield f"These shards belong to different versions: {some_of(files)}."
        elif len(numbers) != (total := int(totals[0])):
            yield f"The names of {some_of(files)} count {total} shards, but {len(files)} are there."


def _names(path: Path) -> list[str]:
    stem = _without_shard_number(re.sub(r"(?i)^metadata", "", path.stem))
    return [HIVE_KEY.sub("", name) for name in (*path.parent.parts, stem) if name]


def _without_shard_number(stem: str) -> str:
    """`train_0`, `part-1` and `day-00001` are shards, but `site-1` and `train_2019` are not."""
    match = SHARD_OF.fullmatch(stem)
    if not match and (numbered := NUMBERED.fullmatch(stem)):
        name, number = numbered.groups()
        follows_a_known_word = name in SHARD_WORDS or domain_and_split(name)[1]
        if re.fullmatch(r"0\d{3,}", number) or (follows_a_known_word and len(number) < 4):
            match = numbered
    name = match["name"] if match else stem
    return "" if name in SHARD_WORDS else name
