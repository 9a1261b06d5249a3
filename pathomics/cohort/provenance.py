"""How a study's slide features were made, which every slide of it, and every new one, must agree with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pathomics.core.errors import PathomicsError, listing
from pathomics.families import stages_for
from pathomics.networks.settings import EncoderSettings
from pathomics.store.migration import migrated_record, migrated_settings
from pathomics.store.peer_patches import peer_differences
from pathomics.store.reader import SlideFile
from pathomics.store.stages import FAST, differences


@dataclass(frozen=True)
class Provenance:
    """`settings` repeat the extraction, and `stages` must then come out equal. Both are empty if nothing is ours.

    `nuclei_precision` is how the first slide's nucleus network ran, and `peer` how another tool made pMENV.
    """

    families: list[str]
    settings: dict[str, Any]
    stages: dict[str, dict[str, Any]]
    min_tumour_nuclei: int
    nuclei_precision: str = "float32"
    peer: dict[str, Any] | None = None

    @classmethod
    def of(cls, slide: SlideFile, families: Sequence[str], min_tumour_nuclei: int) -> "Provenance":
        if absent := [family for family in families if family not in slide.families]:
            fix = (
                "Run extract again to add it"
                if slide.stages
                else "Give this folder as embeddings= and ours as features="
            )
            raise PathomicsError(f"{slide.path} has no {listing(absent)}. {fix}, or train with families=[...].")
        peer = slide.peer_record if "pMENV" in families else None
        if not (ours := [family for family in families if not (peer and family == "pMENV")]):
            return cls(list(families), {}, {}, min_tumour_nuclei, peer=peer)
        stages, settings = slide.stages, slide.settings | {"families": ours}
        used = {name: stages[name].settings for name in stages_for(ours, slide.encoder)}
        return cls(list(families), settings, used, min_tumour_nuclei, slide.nuclei_precision, peer)

    def migrated(self) -> "Provenance":
        if not self.stages:
            return self
        stages = self.stages | {"mask": migrated_record(self.stages["mask"])}
        return replace(self, settings=migrated_settings(self.settings), stages=stages)

    @property
    def described(self) -> dict[str, Any]:
        """What families put into words."""
        return self.settings | {"peer": self.peer}

    @property
    def encoder(self) -> str:
        return EncoderSettings(**self.settings.get("encoder", {})).key

    @property
    def uses_roi(self) -> bool:
        return self.stages["mask"]["roi"]

    @property
    def network(self) -> str | None:
        """What found the nuclei, if they are used."""
        return self.stages.get("nuclei", {}).get("nuclei")

    @property
    def is_adapted(self) -> bool:
        return "nuclei.adapted_from" in self.stages.get("nuclei", {})

    @property
    def is_fast(self) -> bool:
        return any(FAST.items() <= record.items() for record in self.stages.values())

    def differences(self, other: "Provenance") -> list[str]:
        tools = [one.peer["tool"] if one.peer else "pathomics" for one in (self, other)]
        if bool(self.peer) != bool(other.peer):
            return ["patch features of {} against {}; another tool's go into features= or embeddings=".format(*tools)]
        # Both an encoder and the density map have encoder.weights, so stages are compared one by one.
        ours, theirs = ({name.partition(":")[0]: stage for name, stage in one.stages.items()} for one in (self, other))
        changes = (change for name in ours | theirs for change in differences(ours.get(name, {}), theirs.get(name, {})))
        return [*dict.fromkeys(changes), *(peer_differences(self.peer, other.peer) if self.peer and other.peer else ())]
