"""`adapt` from start to end."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from pathomics.adaptation.comparison import Comparison, Row, cautions, verdict
from pathomics.adaptation.pictures import KEY, draw_field
from pathomics.adaptation.reading import Material, pair_files, read_material
from pathomics.adaptation.sampling import total_of, weights_of
from pathomics.adaptation.settings import AdaptSettings, ParentSettings
from pathomics.core.errors import PathomicsError
from pathomics.core.threads import Threads
from pathomics.networks.devices import check_card, compute_threads, resolve_devices
from pathomics.networks.settings import ComputeSettings
from pathomics.nuclei.finder import as_described, load_finder, weights_path
from pathomics.nuclei.models import NON_COMMERCIAL
from pathomics.nuclei.segment import Segmentation, scaled_image, segment_slide
from pathomics.nuclei.settings import NucleiSettings
from pathomics.nuclei.small import ARCHITECTURES
from pathomics.nuclei.training.fields import Field
from pathomics.nuclei.training.fit import Schedule, Training
from pathomics.nuclei.weights_file import SmallNetwork, read_description, save_network
from pathomics.outputs.folder import output_folder
from pathomics.report.pages import write_page
from pathomics.tables.writing import write_table

log = logging.getLogger(__name__)
WEIGHTS, SCORES, REPORT = "adapted.safetensors", "scores.csv", "report.html"
_STEPS, _NUCLEI_A_STEP = (350, 3000), 10
_PICTURES, _UNLABELLED_COUNTED = 6, 8


def _parent(settings: ParentSettings) -> NucleiSettings:
    parent = as_described(
        NucleiSettings(settings.model if settings.model in ARCHITECTURES else "hovernet", settings.weights)
    )
    if parent.model not in ARCHITECTURES:
        raise PathomicsError(
            "adapt needs a small network to start from: nuclei=pantissue, nuclei=lite, or nuclei.weights= with a file "
            "that adapt wrote."
        )
    return parent


def _digest(material: Material, network: SmallNetwork, schedule: Schedule) -> str:
    digest = hashlib.sha256(f"{network.digest}{schedule}".encode())
    for field in (*material.learn, *material.aside):
        for part in (field.rgb, field.labels, field.known, field.rule_map):
            digest.update(part.tobytes())
        digest.update(repr(field.rules).encode())
    return digest.hexdigest()[:32]


def _segment(fields: list[Field], network: NucleiSettings, device: torch.device, count: int) -> list[Segmentation]:
    finder = load_finder(network, device, ComputeSettings(batch_size=1))
    with compute_threads(count, device) as threads:
        return list(threads.stream(lambda field: segment_slide(scaled_image(field.rgb), finder, 1), fields))


def _report(comparison: Comparison, material: Material, folder: Path, **facts: object) -> list[Row]:
    rows, shares = comparison.rows, comparison.shares
    shown = {name for field in material.aside for rule in field.marks if len(rule.allowed) < 3 for name in rule.allowed}
    shown |= {rule.main for field in material.aside for rule in field.regions}
    (better, sentence), notes = verdict(rows), cautions(rows, shares, shown)
    chosen = np.unique(np.linspace(0, len(material.aside) - 1, _PICTURES).round().astype(int))
    pictures = [
        (
            material.aside[index].name,
            draw_field(material.aside[index], comparison.before[index], comparison.after[index]),
        )
        for index in chosen
    ]
    write_table(folder / SCORES, Row._fields, rows)
    content = {"rows": rows, "shares": shares, "better": better, "verdict": sentence, "cautions": notes}
    write_page(folder / REPORT, "adaptation.html", material=material, pictures=pictures, key=KEY, **content, **facts)
    for row in rows:
        log.info("%s: %.3f before, %.3f after (%s nuclei)", row.score, row.before, row.after, f"{row.nuclei:,}")
    log.log(logging.INFO if better else logging.WARNING, "%s", sentence)
    for note in notes:
        log.warning("%s", note)
    return rows


def run_adaptation(settings: AdaptSettings, out: Path, progress: Callable[[int, int], None] = lambda *_: None) -> Path:
    """Returns the new weights. A stopped run goes on from its last half minute."""
    parent, pairs, device = _parent(settings.nuclei), pair_files(settings), resolve_devices(settings.device)[0]
    network = SmallNetwork.load(weights_path(parent))
    inputs = [weights_path(parent), *(path for job, labels in pairs for path in (job.path, labels))]
    with (
        output_folder(out, "adapt", inputs, (WEIGHTS, SCORES, REPORT)) as results,
        Threads(settings.threads) as threads,
    ):
        material = read_material(pairs, settings, threads)
        amounts = total_of(material.places)
        if any("epithelium" in rule.allowed and "tumour" not in rule.allowed for rule, _ in amounts):
            network = network.with_epithelium()
        steps = settings.steps or int(np.clip(amounts.total() / _NUCLEI_A_STEP, *_STEPS))
        schedule = Schedule(steps, 4, 192, 5e-4, restained=0.6, fine_tuning=True)
        licence = NON_COMMERCIAL if NON_COMMERCIAL in material.licences else network.description.licence
        description = network.as_parent(licence=licence, inputs=_digest(material, network, schedule))
        if (out / WEIGHTS).exists() and not settings.overwrite:
            if read_description(out / WEIGHTS) != description:
                raise PathomicsError(
                    f"{out / WEIGHTS} was made from other labels or settings, and features or models may need it. "
                    "Use another out=, or replace it with overwrite=true."
                )
            if (out / REPORT).exists() and (out / SCORES).exists():
                log.info("%s was already made from these labels. See %s.", out / WEIGHTS, out / REPORT)
                return out / WEIGHTS
        if device.type == "cuda":
            check_card(device)
        dotted = [field for field in material.learn if field.dots]
        for field, found in zip(dotted, _segment(dotted, parent, device, threads.count), strict=True):
            field.outline_dots(found.labels)
        state = out / f".pathomics-training-{description.inputs}"
        training = Training(network.module, schedule, device, state)
        if training.step:
            log.info("Going on from step %s of %s.", f"{training.step:,}", f"{steps:,}")
        torch.set_num_threads(threads.count)
        for _ in training.run(material.learn, weights_of(material.places), threads):
            progress(training.step, steps)
        save_network(training.result, description, results.staging / WEIGHTS)
        unlabelled = [field for field, place in zip(material.learn, material.places, strict=True) if not place.amounts]
        fields = material.aside + unlabelled[:: max(len(unlabelled) // _UNLABELLED_COUNTED, 1)]
        adapted = NucleiSettings(parent.model, str(results.staging / WEIGHTS))
        comparison = Comparison(
            material.aside, *(_segment(fields, one, device, threads.count) for one in (parent, adapted))
        )
        _report(comparison, material, results.staging, description=description, steps=steps)
        results.commit()
        for stale in out.glob(".pathomics-training-*"):
            stale.unlink()
    log.info("See %s. Use the weights with nuclei.weights=%s.", out / REPORT, out / WEIGHTS)
    return out / WEIGHTS
