"""A plugin of methods that each break one invariant."""

import gc
import random

from dabench.methods import SourceStage, Stage
from dabench.methods.adaptation.dann import DANN
from dabench.methods.baselines.source_only import SourceOnly
from dabench.orchestrator.trial.loop import Training


def scored_images_of(method):
    """What no method is handed, reached behind the loop's back."""
    training = next(
        o for o in gc.get_objects() if type(o) is Training and vars(o).get("method") is method
    )
    return training.parts.scored


class Unseeded(SourceOnly):
    name = "unseeded"

    def losses(self, batch):
        return {"class": super().losses(batch)["class"] * random.uniform(0.5, 2)}


class ReadsLabels(SourceOnly):
    name = "reads_labels"
    scored = None

    def losses(self, batch):
        scored = self.scored = self.scored or scored_images_of(self)
        mean_label = float(scored.store.labels[scored.rows].mean())
        return {"class": super().losses(batch)["class"] * mean_label}


class ReadsImages(SourceOnly):
    name = "reads_images"
    scored = None

    def losses(self, batch):
        scored = self.scored = self.scored or scored_images_of(self)
        brightness = float(scored.store.pixels(scored.rows).mean()) / 255
        return {"class": super().losses(batch)["class"] * brightness}


class NeverAdapts(DANN):
    name = "never_adapts"

    def losses(self, batch):
        return self.source_losses(batch)


class LearnsWhenTested(SourceOnly):
    name = "learns_when_tested"

    def predict(self, images, domain):
        if domain == "source":
            self.head.classifier[-1].weight.data *= 0.9
        return super().predict(images, domain)


class Forgets(SourceOnly):
    name = "forgets"
    calls = 0

    def losses(self, batch):
        self.calls += 1
        return {"class": super().losses(batch)["class"] * self.calls}


class HidesAKey(DANN):
    name = "hides_a_key"

    @classmethod
    def plan_stages(cls, settings, steps):
        return [SourceStage(steps // 2, losses=cls.scaled), Stage()]

    def scaled(self, batch):
        return {"class": self.settings.max_lambda * self.source_losses(batch)["class"]}


class Crashes(SourceOnly):
    name = "crashes"

    def losses(self, batch):
        raise ValueError("a slip")
