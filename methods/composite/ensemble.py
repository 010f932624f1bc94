"""Lakshminarayanan et al., "Simple and Scalable Predictive Uncertainty Estimation…", NIPS 2017.

p(x) = the mean of the parents' p(x)
"""

from dabench.methods.composite._base import Composite


class Ensemble(Composite):
    """The mean probabilities of several rows, or of one row's seeds"""

    name = "ensemble"
    title = "Ensemble"
