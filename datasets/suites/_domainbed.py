"""What DomainBed's photo suites share (Gulrajani and Lopez-Paz, ICLR 2021)."""

from collections.abc import Iterable, Mapping

from dabench.datasets.suite import Domain, Protocol, Recipe, Suite

SIZE = 224
RECIPE = Recipe(
    "resnet50", SIZE, steps=5000, batch_size=32, lr=5e-5, augment="domainbed", name="DomainBed"
)
PROTOCOLS = {
    "default": Protocol(scored="adapted", adapted=0.8, validation=0.2),
    "whole": Protocol(scored="adapted", validation=0.2),
    "inductive": Protocol(scored="rest", adapted=0.8, validation=0.2),
}


def domainbed_suite(
    name: str,
    description: str,
    classes: tuple[str, ...],
    domains: Iterable[Domain],
    protocols: Mapping[str, Protocol] = PROTOCOLS,
) -> Suite:
    """Each domain in turn is the target of all the others."""
    domains = tuple(domains)
    tasks = tuple(f"rest:{domain.name}" for domain in domains)
    return Suite(name, description, classes, domains, tasks, RECIPE, protocols=protocols)
