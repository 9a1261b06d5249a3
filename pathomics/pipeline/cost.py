"""What extracting a set of masked slides will cost."""

from pathomics.core.settings import NETWORK_MPP
from pathomics.pipeline.jobs import Outcome

# Core-seconds and megabytes for a mm² of dense tissue, rounded from docs/performance.md.
_CORE_SECONDS = {"hovernet": 850, "lite": 19}
_MEGABYTES = 9


def describe_cost(outcomes: list[Outcome], target_mpp: float) -> str:
    area = sum(outcome.area_mm2 or 0 for outcome in outcomes)
    work = area * (NETWORK_MPP / target_mpp) ** 2
    hours = " or ".join(f"{work * seconds / 3600:,.2f} with nuclei={name}" for name, seconds in _CORE_SECONDS.items())
    return (
        f"{area:,.2f} mm² of tissue in {sum(outcome.patches or 0 for outcome in outcomes):,} patches. Estimated cost: "
        f"{work * _MEGABYTES:,.0f} MB of files and, on a CPU, core-hours of {hours}. On a GPU, time one slide."
    )
