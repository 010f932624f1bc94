"""How much of a node each trial gets."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from dabench.errors import InputError
from dabench.orchestrator.execution.job import Share
from dabench.orchestrator.grid.definition import Resources

SMALL_NETWORK, LARGE_NETWORK = Share(cpus=1, gpus=0.25), Share(cpus=2, gpus=1)


def smallest_shares(asked: Resources) -> tuple[Share, Share]:
    """What a node must have to be of use, and what to ask an autoscaler for if none has that."""
    least = Share(asked.cpus or 1, asked.gpus or 0)
    return least, replace(least, gpus=SMALL_NETWORK.gpus) if asked.gpus is None else least


def shares_for(asked: Resources, small: Sequence[bool], nodes: Sequence[Share]) -> list[Share]:
    """One share per trial. `small` says which trials have a small network."""
    share = {kind: share_for(asked, kind, nodes) for kind in set(small)}
    if asked.gpus is None and any(small) and share[True].gpus:
        # Ray fills one GPU before it uses the next, so a few small shares would leave GPUs idle.
        spare = sum(node.gpus for node in nodes) - small.count(False)
        wider = [gpus for gpus in (1, 0.5) if gpus * small.count(True) <= spare]
        share[True] = replace(share[True], gpus=max(wider, default=share[True].gpus))
    return [share[kind] for kind in small]


def share_for(asked: Resources, small_network: bool, nodes: Collection[Share]) -> Share:
    """Tune would wait for ever for a share that no node has, so that is an error here."""
    usual = SMALL_NETWORK if small_network else LARGE_NETWORK
    gpus = asked.gpus
    if gpus is None:
        gpus = usual.gpus if any(node.gpus for node in nodes) else 0
    most_cpus = max((node.cpus for node in nodes if node.gpus >= gpus), default=0)
    share = Share(asked.cpus or max(min(usual.cpus, most_cpus), 1), gpus)
    if share.cpus > most_cpus:
        have = "; ".join(sorted(set(map(str, nodes)))) or "no CPUs"
        raise InputError(
            f"A trial asks for {share}, and no node can give that. The nodes have: {have}. "
            "Lower `resources`, or add a node."
        )
    return share


def describe_shares(shares: Sequence[Share]) -> str:
    counts = Counter(shares)
    if len(counts) == 1:
        return f"Each trial gets {shares[0]}{'' if shares[0].gpus else ' and no GPU'}."
    return "Trials get " + ", or ".join(f"{s} ({n} of them)" for s, n in counts.items()) + "."
