"""What a worker needs. Each check raises `UnfitWorker` with the fault and its remedy."""

from collections.abc import Iterable
from importlib.metadata import PackageNotFoundError, version

from dabench import __version__
from dabench.errors import InputError
from dabench.methods import find_method
from dabench.methods.networks.backbones import HF
from dabench.methods.plugins.backbones import restore_backbone
from dabench.orchestrator.execution import gpu
from dabench.orchestrator.execution.faults import UnfitWorker
from dabench.orchestrator.execution.job import Job
from dabench.orchestrator.records.spec import ENGINE_VERSION
from dabench.orchestrator.workspace.data_folder import paths_read_by
from dabench.orchestrator.workspace.storage import DiskFull, Folder
from dabench.source import source_digest

SHARE_IT = "Use a shared folder or an s3:// URI, and give each node its credentials"


def check_worker(job: Job) -> None:
    """Before each trial, because a node may have joined after the driver checked the cluster."""
    check_code(job.version, job.source)
    check_libraries(job.libraries)
    paths = paths_read_by(job.spec) if job.copy_data else ()
    check_storage(job.workspace, "workspace.json", job.data_dir, paths)
    _check_method(job)
    if job.share.gpus:
        gpu.check_device()


def installed(library: str) -> str:
    """Its version without the build, as in `+cpu`: a head needs no CUDA."""
    try:
        return version(library).partition("+")[0]
    except PackageNotFoundError:
        return "none"


def libraries_for(backbones: Iterable[str]) -> tuple[tuple[str, str], ...]:
    """The versions that workers must share with this driver. transformers renames tensors."""
    needed = any(name.startswith(HF) for name in backbones)
    return (("transformers", installed("transformers")),) if needed else ()


def check_libraries(wanted: Iterable[tuple[str, str]]) -> None:
    if other := {name: drivers for name, drivers in wanted if installed(name) != drivers}:
        have = ", ".join(f"{name} {installed(name)}" for name in other)
        pins = " ".join(f"{name}=={drivers}" for name, drivers in other.items())
        raise UnfitWorker(f"it has {have}, unlike the driver. Run there: pip install {pins}")


def check_code(release: str, source: str) -> None:
    """Against the driver's version and, unless it is empty, the driver's source digest."""
    if release != __version__:
        raise UnfitWorker(
            f"its dabench is {__version__}, and the driver's is {release}. "
            "Install that version there"
        )
    if source and source != source_digest():
        raise UnfitWorker(
            f"its dabench {release} is another build ({source_digest()}) than the driver's "
            f"({source}). Install the driver's there, with `pip install --force-reinstall`"
        )


def check_storage(
    workspace: str, marker: str, data: str, paths: Iterable[str], write: bool = False
) -> None:
    """`marker` is a file that the driver has put in the workspace."""
    try:
        if not Folder(workspace).exists(marker):
            raise UnfitWorker(f"it cannot see the workspace {workspace}. {SHARE_IT}")
        if write:
            Folder(workspace).write(marker, b"")
        if not all(map(Folder(data).exists, paths)):
            raise UnfitWorker(f"it cannot see the prepared data in {data}. {SHARE_IT}")
    except DiskFull:
        raise
    except InputError as error:
        raise UnfitWorker(f"{str(error).rstrip('.')}. {SHARE_IT}") from error


def _check_method(job: Job) -> None:
    spec = job.spec
    try:
        method = find_method(spec.method, job.plugins)
        restore_backbone(spec.hparams.backbone, spec.backbone_definition, job.plugins)
    except InputError as error:  # such as a plugin that imports a library which this node lacks
        raise UnfitWorker(str(error).rstrip(".")) from error
    if (ENGINE_VERSION, method.version) != (spec.engine_version, spec.method_version):
        raise UnfitWorker(f"its {spec.method} is not the driver's. Install the same dabench there")
