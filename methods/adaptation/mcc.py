"""Jin et al., "Minimum Class Confusion for Versatile Domain Adaptation", ECCV 2020.

    Y = softmax(z_t / T),  C = Yᵀ·diag(1 + exp(−H(Y)))·Y
    L = CE(p(x_s), y_s) + λ·μ·(1 − mean_j C_jj / Σ_k C_jk)

C_jk is large when the same target images might be of class j or of class k. Each class counts
equally, so answering one class for every image is not a minimum.
"""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from dabench.hparams import Uniform, hparam
from dabench.methods.adaptation._certainty import certainty_weights
from dabench.methods.adaptation._settings import ON_MNIST, RampSettings
from dabench.methods.base import Batch, Losses, Method
from dabench.methods.schedules import ramp


@dataclass(frozen=True)
class MCCSettings(RampSettings):
    setting: Literal["da", "semi"] = hparam(  # type: ignore[assignment]
        "da", "da sees unlabelled target images, semi also a few labels"
    )
    target_labels: int = hparam(
        100, "labelled target images in the setting `semi`", before=100, ge=1
    )
    mcc_weight: float = hparam(1.0, "μ, the weight of the class confusion", Uniform(0, 1), ge=0)
    temperature: float = hparam(2.5, "T, which softens the predictions", Uniform(0.2, 5), gt=0)


class MCC(Method):
    """Minimum class confusion on the target (Jin et al. 2020)"""

    name = "mcc"
    title = "MCC"
    cost = 2
    tuned_on = ON_MNIST
    settings: MCCSettings

    def losses(self, batch: Batch) -> Losses:
        s = self.settings
        few = [batch.few.images] if batch.few else []
        source, target, *labelled = self.encode(batch.source.images, batch.target, *few)
        confusion = class_confusion(self.head(target).logits / s.temperature)
        weight = s.mcc_weight * ramp(batch.progress, s.ramp)
        losses = self.task_losses(source, batch.source) | {"class_confusion": weight * confusion}
        return losses | (self.few_losses(labelled[0], batch.few) if batch.few else {})


def class_confusion(logits: Tensor) -> Tensor:
    """Each row of Y sums to 1, so C_jj / Σ_k C_jk is a weighted mean of column j of Y.

    A softmax over the images gives that mean's weights. It cannot divide 0 by 0, as the sums of C
    would for a class that no image in the batch resembles.
    """
    log_y = logits.log_softmax(1)
    shares = (log_y + certainty_weights(logits).log()[:, None]).softmax(0)
    return 1 - (shares * log_y.exp()).sum(0).mean()
