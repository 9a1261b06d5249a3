"""Takes one slide after another to its file, with the networks loaded once."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pathomics.core.devices import compute_threads
from pathomics.core.errors import PathomicsError, SetupError, listing
from pathomics.core.files import replacing
from pathomics.core.settings import NETWORK_MPP, check_choice
from pathomics.core.threads import Threads, default_threads
from pathomics.features.density import count_nuclei, embed_density
from pathomics.features.encoder import Encoder, load_encoder
from pathomics.nuclei.networks import NucleusFinder, check_resolution, load_finder
from pathomics.pipeline.jobs import DONE, SKIPPED, Outcome, Plan, Progress, SlideJob
from pathomics.pipeline.reuse import file_stamp, keyed, mask_stage, stages_to_keep
from pathomics.pipeline.stream import stream_slide
from pathomics.report.slide_picture import draw_slide, small_jpeg
from pathomics.slides.reader import Plane, Slide
from pathomics.slides.region import Region, find_region, require_tissue
from pathomics.slides.roi import load_roi
from pathomics.store.reader import SlideFile
from pathomics.store.stages import ENCODER_PREFIX, Stage, differences, stages_for
from pathomics.store.summary import summarise
from pathomics.store.writer import SlideWriter

log = logging.getLogger(__name__)
_MOST_UPSAMPLING = 4.1


@contextmanager
def _setting_up() -> Iterator[None]:
    try:
        yield
    except PathomicsError as error:
        raise SetupError(str(error)) from error


class Extractor:
    """Networks load at the first slide that opens, so that a bad slide is named before anything is downloaded."""

    def __init__(self, plan: Plan, device: torch.device, share: int = 1) -> None:
        """`share` extractors divide the cores between them."""
        self._threads = max(1, plan.compute.threads // share) if plan.compute.threads else default_threads(share)
        self.plan, self.device, self.settings = plan, device, plan.settings
        self._encoder_stage = ENCODER_PREFIX + self.settings.encoder.name
        self._stage_names = stages_for(self.settings.families, self.settings.encoder.name)

    @cached_property
    def finder(self) -> NucleusFinder:
        finder = load_finder(self.settings.nuclei, self.device, self.plan.compute)
        check_choice("pooling.cell_type", self.settings.pooling.cell_type, finder.type_names)
        if self.settings.target_mpp != NETWORK_MPP:
            log.warning("The nucleus networks were trained at %g µm/px, not at target_mpp.", NETWORK_MPP)
        return finder

    @cached_property
    def encoder(self) -> Encoder:
        return load_encoder(self.settings.encoder, self.device, self.plan.compute)

    def _settings_of(self, stage: str) -> dict[str, Any]:
        if stage == "nuclei":
            return {
                "nuclei": self.settings.nuclei.model,
                "nuclei.weights": self.finder.weights,
                "nuclei.window_px": self.finder.tiling.window_px,
            }
        if stage == "pooling":
            return keyed("pooling", self.settings.pooling)
        if stage == "density":
            return keyed("density", self.settings.density) | {"encoder.weights": self.encoder.weights}
        return keyed("encoder", replace(self.settings.encoder, weights=self.encoder.weights))

    @cached_property
    def _stages(self) -> dict[str, Stage]:
        """All but the mask, which differs from slide to slide."""
        with _setting_up():
            stages = {name: Stage(self._settings_of(name)) for name in self._stage_names if name != "mask"}
        for name in stages.keys() & self.plan.required.keys():
            if changes := differences(self.plan.required[name], stages[name].settings):
                raise SetupError(
                    f"The model was trained on features made with other weights ({listing(changes)} here). "
                    "Pass the same files with nuclei.weights= or encoder.weights=."
                )
        return stages

    def _check_scale(self, plane: Plane) -> None:
        if "nuclei" in self._stage_names:
            check_resolution(plane)
        if max(plane.slide.mpp) > _MOST_UPSAMPLING * plane.mpp:
            raise PathomicsError(
                f"{plane.slide.name} has {max(plane.slide.mpp):g} µm/px, too coarse for patches at {plane.mpp:g}. "
                "Correct mpp=, or raise target_mpp=."
            )

    def _open_old(self, path: Path, stack: ExitStack) -> SlideFile | None:
        try:
            return stack.enter_context(SlideFile(path)) if path.exists() else None
        except PathomicsError:
            if self.plan.overwrite:
                return None
            raise

    def __call__(self, job: SlideJob, progress: Progress = lambda *_: None) -> Outcome:
        path = self.plan.out / f"{job.slide_id}.h5"
        with ExitStack() as stack:
            slide = stack.enter_context(Slide.open(job.path, job.mpp))
            plane = Plane(slide, self.settings.target_mpp)
            self._check_scale(plane)
            roi = load_roi(job.roi, job.slide_id, job.path, slide, self.settings.regions) if job.roi else None
            threads = stack.enter_context(compute_threads(self._threads))
            old = self._open_old(path, stack)
            wanted = self._stages | {"mask": mask_stage(job.path, slide, roi, self.settings, old)}
            kept = stages_to_keep(old, wanted, overwrite=self.plan.overwrite) if old else {}
            if old and wanted.keys() <= kept.keys():
                return _outcome(job, SKIPPED, old, old.region)
            if old and "mask" in kept:
                region = old.region
            else:
                if old and old.stages["mask"].inputs != wanted["mask"].inputs:
                    _set_aside_until_replaced(path, stack)
                region = find_region(slide, self.settings.tissue, threads, roi, exact=self.settings.regions.exact)
                require_tissue(region, slide.name)
            with (
                replacing(path) as unfinished,
                SlideWriter(unfinished, job.slide_id, plane, file_stamp(job.path)) as new,
            ):
                new.record(kept | wanted, self._settings_to_store(old, wanted, kept))
                if old:
                    new.copy_stages(old, kept)
                    old.close()
                self._compute(wanted.keys() - kept.keys(), plane, region, new, threads, progress, drawn=roi is not None)
                with replacing(self.plan.out / "pictures" / f"{job.slide_id}.png") as picture:
                    draw_slide(new, plane, region).save(picture, "PNG", compress_level=1)
                return _outcome(job, DONE, new, region)

    def _settings_to_store(
        self, old: SlideFile | None, wanted: dict[str, Stage], kept: dict[str, Stage]
    ) -> dict[str, Any]:
        """This run's settings, except for the stages that an earlier run made and this one only carries along."""
        settings = asdict(self.settings)
        if old:
            carried = {name.partition(":")[0] for name in kept} - {name.partition(":")[0] for name in wanted}
            settings |= {group: old.settings[group] for group in carried}
        return settings

    def _compute(
        self,
        stages: set[str],
        plane: Plane,
        region: Region,
        new: SlideWriter,
        threads: Threads,
        progress: Progress,
        *,
        drawn: bool,
    ) -> None:
        if "mask" in stages:
            new.write_region(region)
        finder = self.finder if "nuclei" in stages else None
        encoder = self.encoder if self._encoder_stage in stages else None
        stream_slide(plane, region, self.settings, finder, encoder, new, threads, progress, drawn=drawn)
        new.choose_encoder(new.settings["encoder"]["name"])
        if "density" in stages:
            centroids, types = new.file["nuclei/centroid"][:], new.file["nuclei/type"][:]
            cell_px = self.settings.density.cell_um / np.array(plane.slide.mpp)
            density = count_nuclei(centroids, types, len(new.type_names), region.outline, cell_px)
            picture = density.picture(new.type_names, self.settings.density.full_scale)
            new.write_density(density, embed_density(picture, density.cover, self.encoder))
        notes, cell_type = [], new.settings["pooling"]["cell_type"]
        if "pNUC" in new.families and not new.type_counts[cell_type]:
            notes.append(f"No {cell_type} nucleus was found, so the pNUC values are missing.")
        if "pMENV" in new.families and not len(new.file["coords"]):
            notes.append("The region is too small for a patch, so the pMENV values are missing.")
        new.write_summary(summarise([new], new.families), notes)


def _set_aside_until_replaced(path: Path, stack: ExitStack) -> None:
    """A file made from another slide or ROI must not pass for this one's result if the new attempt fails."""
    aside = path.with_name(f"{path.name}.outdated")
    path.replace(aside)
    stack.callback(lambda: aside.unlink() if path.exists() else None)


def _outcome(job: SlideJob, status: str, file: SlideFile, region: Region) -> Outcome:
    counts = file.type_counts
    return Outcome(
        job.slide_id,
        status,
        " ".join(file.notes),
        region.area_mm2,
        region.roi_off_tissue_mm2 if job.roi else None,
        sum(counts.values()) if counts else None,
        counts.get("tumour"),
        len(file.file["coords"]) if "coords" in file.file else None,
        file.mpp,
        thumbnail=small_jpeg(region),
    )
