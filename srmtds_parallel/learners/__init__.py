"""The learners, and their registry. Importing this loads neither numba nor numpy.

Each is a package with a `Description` and a `Learner`. No other code tests a learner's name.
"""

from .adaptive import Adaptive
from .boosted import Boosted
from .description import Description
from .hoeffding import Vfdt, Vfdtc
from .hybrid import Hybrid
from .rdt import Rdt
from .srmtds import Srmtds

REGISTRY: dict[str, Description] = {}
DEFAULT = Srmtds.name


def register(description: Description) -> None:
    """Call this on import of the module that defines the description: workers import that too."""
    if REGISTRY.setdefault(description.name, description) is not description:
        raise ValueError(f"there is a learner named {description.name!r} already")


for _description in (Srmtds(), Hybrid(), Adaptive(), Boosted(), Vfdt(), Vfdtc(), Rdt()):
    register(_description)
