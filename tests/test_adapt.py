import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from pathomics import PathomicsError, load_features, segment_nuclei
from pathomics.adaptation.classes import OF_NUCLEI, OF_REGIONS, Classes
from pathomics.adaptation.comparison import Row, cautions, verdict
from pathomics.adaptation.labels import MARK_RULES, Labels, from_annotations, from_slide_file
from pathomics.adaptation.run import run_adaptation as adapt
from pathomics.adaptation.sampling import hold_aside, places_on, total_of
from pathomics.adaptation.settings import AdaptSettings, ParentSettings
from pathomics.nuclei.models.small import shipped_weights
from pathomics.nuclei.segment import Segmentation, scaled_image
from pathomics.nuclei.training import fit
from pathomics.nuclei.training.augment import Look
from pathomics.nuclei.training.crops import Batch
from pathomics.nuclei.training.fields import BACKGROUND, DOT, NUCLEUS, UNKNOWN, Field
from pathomics.nuclei.training.losses import outline_loss, parent_loss, type_loss
from pathomics.nuclei.training.scores import pair_centres, type_scores
from pathomics.nuclei.weights_file import TYPE_NAMES, SmallNetwork, read_description
from pathomics.slides.box import Box
from pathomics.slides.reader import ScaledSlide, Slide
from tests.support import discs, extract, lattice, mapped_slide, run, table

TUMOUR, STROMA = OF_NUCLEI["tumour"], OF_NUCLEI["stroma"]
GLASS = np.full((200, 200, 3), 255, np.uint8)


def geojson(path, *shapes, kind="annotation"):
    features = [
        {
            "type": "Feature",
            "geometry": shapely.geometry.mapping(shape),
            "properties": {"objectType": kind, "classification": {"name": name}},
        }
        for name, shape in shapes
    ]
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(features))
    return path


def painted(path, mpp=0.25, type_map=()):
    plane = scaled_image(GLASS, mpp)
    return from_annotations(path, plane, Classes(list(type_map)), qupath_crops=True).paint("a", plane, plane.extent)


DOTS = {
    "imagescope.xml": '<Annotations><Annotation Name="Tumor"><Regions><Region Type="5"><Vertices>'
    '<Vertex X="40,5" Y="60,5"/></Vertices></Region></Regions></Annotation></Annotations>',
    "asap.xml": '<ASAP_Annotations><Annotations><Annotation Name="Annotation 0" Type="Dot" PartOfGroup="tumour">'
    '<Coordinates><Coordinate X="40.5" Y="60.5"/></Coordinates></Annotation></Annotations></ASAP_Annotations>',
    "sedeen.xml": '<session><image><overlays><graphic type="point" description="tumour"><pen color="#ff0000ff"/>'
    "<point-list><point>40.5,60.5</point></point-list></graphic></overlays></image></session>",
    "dsa.json": '{"elements": [{"type": "point", "center": [40.5, 60.5, 0], "group": "TUMOUR"}]}',
    "qupath.geojson": '{"type": "Feature", "geometry": {"type": "Point", "coordinates": [40.5, 60.5]},'
    '"properties": {"classification": {"name": "Tumor"}}}',
}


@pytest.mark.parametrize("name", DOTS)
def test_a_dot_reads_alike_from_each_tool_and_says_nothing_of_other_places(name, tmp_path):
    (tmp_path / name).write_text(DOTS[name])
    field = painted(tmp_path / name, mpp=0.5)
    assert (field.centres.tolist(), field.marks) == ([[80.5, 120.5]], [TUMOUR])
    assert set(np.unique(field.known)) == {UNKNOWN, DOT}
    assert np.hypot(*(np.argwhere(field.rule_map | field.known) - (120.5, 80.5)).T).max() < 12


def test_outlines_regions_and_ignored_places(tmp_path):
    shapes = [("Tumor", shapely.box(0, 0, 200, 100)), ("normal", shapely.box(0, 0, 90, 90))]
    shapes += [("TIL", shapely.box(120, 20, 140, 50)), ("Ignore*", shapely.box(150, 0, 200, 200))]
    path = geojson(tmp_path / "a.geojson", *shapes, ("Stroma", shapely.Point(170, 150)))
    with pytest.raises(PathomicsError, match=r"class TIL.*nuclei\.type_map"):
        painted(path)
    field = painted(path, type_map=["TIL=lymphocyte"])
    assert (field.marks, field.centres.tolist()) == ([OF_NUCLEI["lymphocyte"]], [[129.5, 34.5]])
    assert ((field.known == NUCLEUS).sum(), (field.known == BACKGROUND).sum()) == (600, 24 * 34 - 600)
    areas = {rule: mask.sum() for rule, mask in field.regions.items()}
    assert areas == {OF_REGIONS["tumour"]: 150 * 100 - 90 * 90, OF_REGIONS["no tumour"]: 90 * 90}
    assert not field.rule_map[100:].any()
    cell = geojson(tmp_path / "b.geojson", ("Tumor", shapely.box(20, 20, 40, 40)), kind="detection")
    assert painted(cell).labels.astype(bool).sum() == 400
    with pytest.raises(PathomicsError, match="beyond the edge"):
        painted(geojson(tmp_path / "c.geojson", ("Tumor", shapely.Point(500, 20))))


def test_a_slide_files_nuclei_come_back_to_the_pixel(tmp_path):
    path = mapped_slide(tmp_path / "a.svs")
    with extract(path, tmp_path, families=["pNUC"]) as file, Slide.open(path) as slide:
        plane = ScaledSlide(slide, 0.25)
        field = from_slide_file(file, plane, Classes([])).paint("a", plane, Box(100, 100, 300, 300))
    assert np.array_equal(field.labels > 0, discs((512, 512), lattice((512, 512)))[100:400, 100:400] > 0)
    assert field.exhaustive
    assert set(field.marks) == {TUMOUR}


def batch_of(known, allowed=TYPE_NAMES, floor=0.0):
    planes = torch.ones(1, 5, 4, 4)
    options = torch.tensor([name in allowed for name in TYPE_NAMES])[:, None, None]
    floors = planes * floor * (torch.arange(5) == TYPE_NAMES.index("tumour"))[:, None, None]
    return Batch(None, torch.zeros(1, 2, 16, 16), torch.full((1, 16, 16), known), planes.bool() & options, floors)


def outputs_and_slopes(loss, batch):
    generator = torch.Generator().manual_seed(0)
    shapes = ((1, 16, 16), (1, 2, 16, 16), (1, 5, 4, 4))
    outputs = tuple(torch.rand(shape, generator=generator).add(0.1).requires_grad_() for shape in shapes)
    return outputs, torch.autograd.grad(loss(outputs, batch), outputs, materialize_grads=True)


def test_unmarked_tissue_teaches_nothing():
    def every_loss(outputs, batch):
        parent = tuple(output.detach() for output in outputs)
        return outline_loss(outputs, batch) + type_loss(outputs, batch) + parent_loss(outputs, parent, batch)

    assert max(slope.abs().max() for slope in outputs_and_slopes(every_loss, batch_of(UNKNOWN))[1]) < 1e-7


def test_a_rule_pushes_out_its_type_and_a_floor_draws_in_only_its_share():
    allowed = OF_REGIONS["tumour"].allowed
    _, (*_, free) = outputs_and_slopes(type_loss, batch_of(UNKNOWN, allowed))
    assert (free[0, 4] > 0).all()
    outputs, (*_, floored) = outputs_and_slopes(type_loss, batch_of(UNKNOWN, allowed, 0.25))
    drawn, likeness = (floored - free)[0, 2] < -1e-6, outputs[2].softmax(1)[0, 2]
    assert drawn.sum() == 4
    assert likeness[drawn].min() > likeness[~drawn].max()


def test_ruling_out_one_epithelial_type_favours_only_the_other():
    outputs, (*_, slopes) = outputs_and_slopes(type_loss, batch_of(UNKNOWN, OF_REGIONS["no tumour"].allowed))
    assert slopes[0, [0, 1, 3]].abs().max() < 1e-8
    torch.testing.assert_close(slopes[0, 4], -slopes[0, 2])
    assert (slopes[0, 2] / outputs[2].softmax(1)[0, 2]).std() < 1e-7


def test_a_floor_that_is_met_pulls_no_further():
    def sure_of_tumour(outputs, batch):
        return type_loss((*outputs[:2], outputs[2] + 4 * (torch.arange(5) == 2)[:, None, None]), batch)

    allowed = OF_REGIONS["tumour"].allowed
    free, floored = (outputs_and_slopes(sure_of_tumour, batch_of(UNKNOWN, allowed, one))[1][2] for one in (0, 0.5))
    torch.testing.assert_close(floored, free)


def test_pairs_are_as_many_as_can_be_and_f1_follows_its_formula():
    # Pairing the closest first would leave one out.
    rows, columns = pair_centres(np.array([[0, 0], [12, 0]]), np.array([[11, 0], [23, 0], [90, 0]]))
    assert (rows.tolist(), columns.tolist()) == ([0, 1], [0, 1])
    found = Segmentation(discs((200, 200), [(20, 20), (60, 20), (100, 20)]), ["tumour"] * 3, np.ones(3))
    field = Field("a", GLASS)
    field.add_dots(np.array([[20, 20], [60, 20], [20, 90], [60, 90]]), [TUMOUR, STROMA, TUMOUR, TUMOUR])
    assert type_scores([(field, found)])[TUMOUR].value == 2 * 1 / (3 + 2)
    field.exhaustive = True
    assert type_scores([(field, found)])[TUMOUR].value == 2 * 1 / (3 + 3)


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 1499), st.integers(0, 1099), st.integers(0, 2)), max_size=80)
)
def test_no_pixel_is_both_learnt_from_and_held_aside(dots):
    dots, places = np.array(dots, int).reshape(-1, 4), []
    for slide in range(5):
        own = dots[dots[:, 0] == slide]
        labels = Labels(own[:, 1:3].astype(float), own[:, 3], None)
        places += places_on(slide, labels, Box(0, 0, 1500, 1100), shapely.box(0, 0, 1500, 1100))
    assert sum(place.box.area for place in places) == 5 * 1500 * 1100
    assert total_of(places) == Counter((MARK_RULES[kind], False) for kind in dots[:, 3])
    try:
        learn, aside, by_slide = hold_aside(places)
    except PathomicsError:
        assert all(
            any(2 * n > total_of(places)[kind] for kind, n in one.amounts.items()) for one in places if one.amounts
        )
        return
    assert not any(a.slide == b.slide and (by_slide or a.box.overlap(b.box).area) for a in learn for b in aside)
    assert all(total_of(learn)[kind] >= amount for kind, amount in total_of(aside).items())


def test_unmarked_places_are_background_only_where_the_marks_are_said_to_be_complete(tmp_path):
    shapes = [("complete", shapely.box(0, 0, 100, 200)), ("Tumor", shapely.Point(50.5, 50.5))]
    field = painted(geojson(tmp_path / "a.geojson", *shapes))
    field.outline_dots(discs(field.known.shape, [(50, 50), (50, 120), (150, 50)], 9))
    assert (field.known[:, 100:] == UNKNOWN).all()
    assert field.known[[50, 50, 120], [58, 70, 50]].tolist() == [NUCLEUS, BACKGROUND, BACKGROUND]
    assert not field.exhaustive


def test_a_dot_joins_the_pieces_of_its_nucleus_and_two_dots_part_one():
    found, field = np.zeros(GLASS.shape[:2], int), Field("a", GLASS)
    found[20:40, 20:30], found[20:40, 30:40], found[80:100, 20:60], found[150:170, 20:40] = 1, 2, 3, 4
    field.add_dots(np.array([[28, 30], [30, 90], [49, 90]]), [TUMOUR, STROMA, TUMOUR])
    field.outline_dots(found)
    assert np.bincount(field.labels.ravel())[1:].tolist() == [400, 400, 400]
    assert [field.rules[number] for number in field.rule_map[[20, 80, 80], [39, 20, 59]]] == [TUMOUR, STROMA, TUMOUR]
    assert (field.known[140:] == UNKNOWN).all()


def test_a_crop_takes_another_fields_colours_and_glass_stays_white(tissue):
    other = (255 * (tissue / 255) ** (1.6, 0.8, 1.2)).astype(np.uint8)
    imitated = Look.of(tissue).imitate(Look.of(other), tissue)
    assert np.abs(imitated.mean(axis=(0, 1)) - other.mean(axis=(0, 1))).max() < 5
    assert Look.of(tissue).imitate(Look.of(other), np.full((9, 9, 3), 255, np.uint8)).min() >= 254


def test_a_result_that_is_no_better_or_loses_a_type_says_so():
    assert verdict([Row("a", 99, 0.5, 0.6)])[0]
    assert "no better" in verdict([Row("a", 99, 0.5, 0.6), Row("b", 99, 0.7, 0.6)])[1]
    assert "No label shows tumour" in cautions([], [Row("tumour", 3, 0.4, 0.01)], {"stroma"})[0]


@pytest.fixture
def small(tissue, tmp_path):
    """Two fields without tumour, as far as their labels go."""
    Image.fromarray(tissue[:200, :520]).save(tmp_path / "<b>.png")
    geojson(tmp_path / "labels/<b>.geojson", ("no tumour", shapely.box(0, 0, 520, 200)))
    return AdaptSettings(
        str(tmp_path / "<b>.png"), tmp_path / "labels", mpp=0.25, steps=3, threads=1, nuclei=ParentSettings("lite")
    )


def test_a_stopped_run_goes_on_to_the_same_weights_and_they_are_not_lost(small, tmp_path, monkeypatch):
    def stop(step, _):
        raise KeyboardInterrupt

    monkeypatch.setattr(fit, "_SAVE_EVERY_S", 0)
    small, steps = replace(small, steps=2), []
    with pytest.raises(KeyboardInterrupt):
        adapt(small, tmp_path / "a", stop)
    resumed = adapt(small, tmp_path / "a", lambda step, _: steps.append(step))
    assert steps == [2]
    assert SmallNetwork.load(resumed).digest == SmallNetwork.load(adapt(small, tmp_path / "b")).digest
    assert adapt(small, tmp_path / "a", stop) == resumed
    with pytest.raises(PathomicsError, match="overwrite=true"):
        adapt(replace(small, steps=5), tmp_path / "a")


def test_adapted_weights_describe_themselves_and_choose_their_network(small, tissue, tmp_path):
    run("adapt", "slide=<b>.png", "labels=labels", "mpp=0.25", "nuclei=lite", "steps=10", "out=out", cwd=tmp_path)
    weights, (row,) = tmp_path / "out/adapted.safetensors", table(tmp_path / "out/scores.csv").itertuples()
    assert row.after > row.before + 0.3
    assert "<b>" not in (tmp_path / "out/report.html").read_text()
    parent, description = SmallNetwork.load(shipped_weights("lite")), read_description(weights)
    assert (description.types, description.parent) == (TYPE_NAMES, f"lite {parent.digest}")
    settings = ["slide=<b>.png", "mpp=0.25", "families=[pNUC]", "tissue=clam", "out=features"]
    run("extract", f"nuclei.weights={weights}", *settings, cwd=tmp_path)
    with load_features(tmp_path / "features/<b>.h5") as file:
        assert file.settings["nuclei"]["model"] == "lite"
        found = Counter(segment_nuclei(tissue[:200, :520], weights=weights).types)
        assert file.type_counts["epithelium"] == pytest.approx(found["epithelium"], abs=3)
        assert found["epithelium"] > 10


def test_what_cannot_be_learnt_from_is_refused(small, tmp_path):
    for changes, message in (
        ({"nuclei": ParentSettings()}, "nuclei=lite"),
        ({"nuclei": ParentSettings("lite", type_map=["a=b"])}, "cannot mean b"),
        ({"labels": tmp_path}, "has no file for <b>"),
        ({"labels": geojson(tmp_path / "x/a.geojson")}, "holds no label"),
        ({"labels": geojson(tmp_path / "x/b.geojson", ("Tumor", shapely.Point(9, 9)))}, "too few labels"),
    ):
        with pytest.raises(PathomicsError, match=message):
            adapt(replace(small, **changes), tmp_path / "out")
