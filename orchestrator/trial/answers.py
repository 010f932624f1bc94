"""From a method's logits to its answers. In an open-set task, the last answer is `unknown`.

A method has one logit per known class, and may add one for `unknown`. That one is ignored in a
closed-set task. `answers` is how many answers the task allows.
"""

import torch
import torch.nn.functional as F
from torch import Tensor


def answer(logits: Tensor, answers: int, unknown_below: float) -> Tensor:
    """One label per image."""
    if unknown_below:
        return probabilities(logits.float(), answers, unknown_below).argmax(1)
    return logits[:, :answers].argmax(1)


def doubt(logits: Tensor, answers: int) -> Tensor:
    """Per image, the log odds of `unknown`, or else of the other classes, against the best class.

    `answer` is a threshold on it. Probabilities of a confident model would all round to 1.
    """
    logits = logits[:, :answers].float()
    if logits.shape[1] == answers:
        return logits[:, -1] - logits[:, :-1].amax(1)
    ordered = logits.sort(1).values
    return ordered[:, :-1].logsumexp(1) - ordered[:, -1]


def probabilities(logits: Tensor, answers: int, unknown_below: float) -> Tensor:
    """One column per answer. Each row sums to 1, and its largest value is at the answer."""
    shares = logits[:, :answers].softmax(1)
    if shares.shape[1] < answers:
        shares = F.pad(shares, (0, 1))
    if not unknown_below:
        return shares
    # A rejected image gives `unknown` over half of its probability: the more, the less sure it is.
    best = shares[:, :-1].amax(1, keepdim=True)
    kept = torch.where(best < unknown_below, best / (2 * unknown_below), 1.0)
    return kept * shares + F.pad(1 - kept, (answers - 1, 0))
