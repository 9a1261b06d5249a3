"""Which sample of an expression table is which patient's."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pathomics.core.errors import PathomicsError

_BARCODE = re.compile(r"(tcga-\w\w-\w{4})(?:-(\d\d).*)?")
_LAST_TUMOUR_CODE = 9


@dataclass(frozen=True)
class Matches:
    """`places` gives each matched patient's place among the samples. `notes` say what was done to get there."""

    places: dict[str, int]
    notes: list[str]


def _key(name: str) -> str:
    """R turns hyphens in a header into dots, and puts an X before a digit."""
    return re.sub(r"[-._ ]", "-", re.sub(r"^X(?=\d)", "", name).casefold())


def _without_shared_suffix(keys: list[str], known: set[str]) -> tuple[list[str], str]:
    suffixes = {key.rpartition("-")[2] for key in keys if key.rpartition("-")[0] in known}
    if len(suffixes) != 1 or known.intersection(keys) or not (suffix := suffixes.pop()).isalpha():
        return keys, ""
    return [key.removesuffix(f"-{suffix}") for key in keys], suffix


def match_samples(samples: Sequence[str], patients: Sequence[str]) -> Matches:
    """By id, by TCGA barcode (a tumour sample, the primary if there is one), or by id with one ending for all."""
    owners: dict[str, list[str]] = defaultdict(list)
    for patient in patients:
        barcode = _BARCODE.fullmatch(_key(patient))
        owners[barcode[1] if barcode else _key(patient)].append(patient)
    keys, suffix = _without_shared_suffix([_key(sample) for sample in samples], set(owners))
    found: dict[str, list[int]] = defaultdict(list)
    not_tumour = 0
    for place, key in enumerate(keys):
        barcode = _BARCODE.fullmatch(key)
        names = owners.get(barcode[1] if barcode else key, [])
        if barcode and int(barcode[2] or 1) > _LAST_TUMOUR_CODE:
            not_tumour += 1
        elif len(names) > 1 and (barcode or samples[place] not in names):
            raise PathomicsError(
                f"Sample {samples[place]} could belong to {names[0]} or {names[1]}. Give each patient one id: "
                "for slides of one patient, predict with a cohort table."
            )
        elif names:
            found[samples[place] if len(names) > 1 else names[0]].append(place)
    for patient, places in found.items():
        places.sort(key=keys.__getitem__)
        if len(places) > 1 and keys[places[0]] == keys[places[1]]:
            raise PathomicsError(f"Patient {patient} has two samples called {samples[places[0]]}. Remove one.")
    notes = [f"The ending {suffix!r} was taken off the samples' names."] * bool(suffix)
    notes += [f"Samples that are not tumour ({not_tumour}) were left out."] * bool(not_tumour)
    if several := sum(len(places) > 1 for places in found.values()):
        notes.append(f"Where a patient has several tumour samples ({several}), the first by barcode was used.")
    return Matches({patient: found[patient][0] for patient in patients if patient in found}, notes)
