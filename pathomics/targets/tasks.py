"""Every kind of target, by its name in `task=`."""

from pathomics.targets.binary import Binary
from pathomics.targets.multiclass import Multiclass
from pathomics.targets.regression import Regression
from pathomics.targets.survival import Survival
from pathomics.targets.target import Target

TARGETS: dict[str, type[Target]] = {kind.kind: kind for kind in (Binary, Multiclass, Regression, Survival)}
#: Those that are learnt as labels of 0 or 1, and those that any regressor can learn.
CLASSES: tuple[type[Target], ...] = (Binary, Multiclass)
LABELS: tuple[type[Target], ...] = (*CLASSES, Regression)
