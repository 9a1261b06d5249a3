"""What the pages may ask for. A slide is only ever found by its id in the catalogue."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from flask import Blueprint, Response, abort, jsonify, request, send_from_directory
from numpy.typing import NDArray

from pathomics.core.errors import PathomicsError
from pathomics.nuclei.types import OTHER_COLOUR, TYPE_COLOURS
from pathomics.report.slide_picture import small_picture
from pathomics.viewer.catalogue import Catalogue
from pathomics.viewer.corrections import REGIONS, TYPES, Corrections
from pathomics.viewer.nuclei import measurements
from pathomics.viewer.open_slide import OpenSlide
from pathomics.viewer.tiles import TILE_PX, Tile, encoded, squares

_STATIC = Path(__file__).with_name("static")
_ZOOMS = range(-14, 5)


def _picture(pixels: NDArray[np.uint8]) -> Response:
    content, kind = encoded(pixels)
    return Response(content, mimetype=kind)


def _points(given: Any) -> NDArray[np.float64]:
    try:
        points = np.array(given, float).reshape(-1, 2)
    except (TypeError, ValueError):
        abort(400)
    return points if len(points) and (np.abs(points) < 1e8).all() else abort(400)


def pages() -> Blueprint:
    routes = Blueprint("pages", __name__)

    @routes.get("/")
    @routes.get("/<name>")
    def page(name: str = "index.html") -> Response:
        return send_from_directory(_STATIC, name)

    @routes.get("/leaflet/<name>")
    def leaflet(name: str) -> Response:
        return send_from_directory(str(files("xstatic.pkg.leaflet") / "data"), name)

    return routes


def cohort(catalogue: Catalogue, out: Path) -> Blueprint:
    routes = Blueprint("cohort", __name__, url_prefix="/api")

    @routes.get("/slides")
    def slides() -> Response:
        saved = {name for name, path in catalogue.files.items() if (out / f"{path.stem}.geojson").exists()}
        return jsonify([row | {"saved": row["id"] in saved} for row in catalogue.rows])

    @routes.post("/regions")
    def save_all() -> Response:
        for name, path in catalogue.files.items():
            if not (out / f"{path.stem}.geojson").exists():
                with catalogue.folder.open(name) as file, Corrections.editing(out, file):
                    pass
        return slides()

    @routes.get("/thumbnails/<name>")
    def thumbnail(name: str) -> Response:
        with catalogue.folder.open(name if name in catalogue.files else abort(404)) as file:
            return _picture(small_picture(file.region, file.mpp if file.has_scale else np.nan))

    return routes


def one_slide(catalogue: Catalogue, out: Path) -> Blueprint:
    routes = Blueprint("slide", __name__, url_prefix="/api/slides/<name>")

    def opened(name: str) -> OpenSlide:
        return catalogue.open(name) if name in catalogue.files else abort(404)

    def heatmap(name: str) -> Any:
        return (catalogue.predictions or abort(404)).heatmap(name, request.args.get("feature", ""))

    @routes.get("")
    def describe(name: str) -> Response:
        slide, about = opened(name), catalogue.about(name)
        file, thumbnail = slide.file, slide.region.thumbnail
        far = thumbnail.origin + thumbnail.scale * thumbnail.rgb.shape[1::-1]
        return jsonify(
            **about,
            size=file.size.tolist(),
            mpp=file.mpp,
            hasScale=file.has_scale,
            scanned=[thumbnail.origin.tolist(), far.tolist()],
            notes=[*filter(None, [slide.lack and f"Only a thumbnail is shown. {slide.lack}"]), *file.notes],
            types=[[kind, TYPE_COLOURS.get(kind, OTHER_COLOUR), count] for kind, count in file.type_counts.items()],
            measurements=measurements(file.settings["target_mpp"]),
            features=catalogue.predictions.features(about["patient"]) if catalogue.predictions else None,
            marks=list(TYPES.items()),
            regions={kind: colour for kind, (_, colour) in REGIONS.items()},
        )

    @routes.get("/overview")
    def overview(name: str) -> Response:
        return _picture(opened(name).region.thumbnail.rgb)

    @routes.get("/areas")
    def areas(name: str) -> Response:
        return jsonify(opened(name).areas())

    @routes.get("/legend")
    def legend(name: str) -> Response:
        return jsonify(opened(name).nuclei.legend(request.args["measurement"]))

    @routes.get("/hotspots")
    def hotspots(name: str) -> Response:
        return jsonify(heatmap(name).describe())

    @routes.get("/nucleus")
    def nucleus(name: str) -> Response:
        return jsonify(opened(name).nuclei.describe(_points([request.args["x"], request.args["y"]])[0]))

    @routes.get("/<any(pixels, nuclei, shap):layer>/<int(signed=True):zoom>/<int(max=99999):x>/<int(max=99999):y>")
    def tile(name: str, layer: str, zoom: int, x: int, y: int) -> Response:
        slide, tile = opened(name), Tile(zoom if zoom in _ZOOMS else abort(404), x, y)
        if (tile.corner > slide.file.size + TILE_PX * tile.scale).any():
            abort(404)
        if layer == "nuclei":
            return _picture(slide.nuclei.draw(tile, request.args.get("measurement", ""), request.args.getlist("hide")))
        if layer == "shap":
            return _picture(squares((found := heatmap(name)).rgba, found.cell_px, tile))
        return _picture(slide.pixels(tile))

    @routes.get("/corrections")
    def corrections(name: str) -> Response:
        return jsonify(Corrections(out, opened(name).file).describe())

    @routes.post("/corrections/<any(mark, unmark, draw, erase, undo):action>")
    def correct(name: str, action: str) -> Response:
        slide, asked, change = opened(name), request.get_json(), None
        with Corrections.editing(out, slide.file) as edited:
            try:
                if action == "mark":
                    centres = slide.nuclei.centres_in(_points(asked["stroke"]), asked.get("hide", ()))
                    change = edited.mark(centres, asked["type"])
                elif action == "unmark":
                    change = edited.unmark(_points(asked["stroke"]))
                elif action == "draw":
                    change = edited.draw(_points(asked["stroke"]), asked["kind"])
                elif action == "erase":
                    change = edited.erase(asked["region"])
                else:
                    edited.undo(asked)
                state = edited.describe()
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise PathomicsError("That is no correction, and nothing was changed. Reload the page.") from error
        return jsonify(state | {"undo": change})

    return routes
