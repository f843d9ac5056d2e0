"""The learners, and their registry. Importing this loads neither numba nor numpy.

Each is a package with a `Description` and a `Learner`. No other code tests a learner's name.
"""

from .._tasks import CLASSIFICATION, REGRESSION
from .adaptive import Adaptive
from .boosted import Boosted
from .description import Description
from .hoeffding import Vfdt, Vfdtc
from .hybrid import Hybrid
from .rdt import Rdt
from .srmtds import Srmtds

REGISTRY: dict[str, Description] = {}
DEFAULTS = {CLASSIFICATION: Srmtds.name, REGRESSION: Hybrid.name}
SERVED = Hybrid.name  # By a service that starts from nothing.
COMPARED = {  # Unless `compare` is told otherwise.
    CLASSIFICATION: ["srmtds", "srmtds:majority", "vfdtc", "vfdtc:majority", "rdt", "adaptive"],
    REGRESSION: ["hybrid", "boosted"],
}


def register(description: Description) -> None:
    """Call this on import of the module that defines the description: workers import that too."""
    if REGISTRY.setdefault(description.name, description) is not description:
        raise ValueError(f"there is a learner named {description.name!r} already")


def able_to_do(task: str) -> list[str]:
    return [name for name, description in REGISTRY.items() if description.for_task(task)]


for _description in (Srmtds(), Hybrid(), Adaptive(), Boosted(), Vfdt(), Vfdtc(), Rdt()):
    register(_description)
