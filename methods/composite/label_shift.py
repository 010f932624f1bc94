"""Saerens et al., "Adjusting the Outputs of a Classifier to New a Priori Probabilities", 2002.

    z(x) ∝ p(x) · π / s,    π = the mean of z over the target

s holds the classes' shares in the source, and π is the likeliest value of those in the target.
This is right where the shares have moved, and each class looks as it did.
"""

from torch import Tensor

from dabench.methods.composite._base import TINY, Composite, Evidence

MOST_ROUNDS = 1000
TOLERANCE = 1e-6


class LabelShift(Composite):
    """A row's probabilities, corrected for the target's class shares (Saerens et al. 2002)"""

    name = "label_shift"
    title = "MLLS"
    needs_closed_set = True
    log_ratios: Tensor

    def fit(self, target: Evidence) -> None:
        shares = source = target.source_shares
        for _ in range(MOST_ROUNDS):
            ratios = (shares / source).where(source > 0, 0)
            self.register_buffer("log_ratios", ratios.clamp(min=TINY).log())
            before, shares = shares, self(target.logits, target.features).softmax(1).mean(0)
            if (shares - before).abs().max() < TOLERANCE:
                break

    def forward(self, logits: Tensor, features: Tensor) -> Tensor:
        return logits + self.log_ratios
