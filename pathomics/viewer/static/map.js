import { ask, find, number } from "./common.js";

export const address = new URLSearchParams(location.hash.slice(1));
export const api = `api/slides/${encodeURIComponent(address.get("id"))}`;
export const slide = await ask(api);

// Latitude is y and longitude is x, in level-0 pixels. Zoom 0 shows them as they are.
export const place = ([x, y]) => L.latLng(y, x);
const crs = L.extend({}, L.CRS.Simple, { transformation: new L.Transformation(1, 0, 1, 0) });
const scanned = L.latLngBounds(slide.scanned.map(place));
export const closeZoom = Math.round(Math.log2(slide.mpp / 0.25));
const maxZoom = Math.min(closeZoom + 2, 4);
export const map = L.map("map", { crs, minZoom: -14, maxZoom, zoomSnap: 0.25, attributionControl: false });

map.setMinZoom(Math.floor(map.getBoundsZoom(scanned)) - 1).setMaxBounds(scanned.pad(1));
const view = ["x", "y", "zoom"].map((key) => Number.parseFloat(address.get(key)));
if (view.every(Number.isFinite)) map.setView(place(view), view[2]);
else map.fitBounds(scanned);

export function tiles(layer, query, options) {
  const bounds = L.latLngBounds([[0, 0], slide.size].map(place));
  return L.tileLayer(`${api}/${layer}/{z}/{x}/{y}?${query}`, { minZoom: -14, maxZoom, bounds, ...options });
}

export function remember(values) {
  for (const [key, value] of Object.entries(values)) address.set(key, value);
  history.replaceState(null, "", `#${address}`);
}

function drawScaleBar() {
  if (!slide.hasScale) return find("#scale-bar")?.remove();
  const micronsAPixel = slide.mpp / 2 ** map.getZoom();
  const power = 10 ** Math.floor(Math.log10(160 * micronsAPixel));
  const microns = power * [5, 2, 1].find((factor) => factor * power <= 160 * micronsAPixel);
  find("#scale-bar").textContent = microns < 1000 ? `${number(microns)} µm` : `${microns / 1000} mm`;
  find("#scale-bar").style.width = `${microns / micronsAPixel}px`;
}

const [[left, top], [right, bottom]] = slide.scanned;

function drawOverview() {
  const seen = map.getBounds();
  const shares = [
    (seen.getSouth() - top) / (bottom - top),
    (right - seen.getEast()) / (right - left),
    (bottom - seen.getNorth()) / (bottom - top),
    (seen.getWest() - left) / (right - left),
  ];
  find("#overview span").style.inset = shares.map((share) => `${100 * Math.max(share, 0)}%`).join(" ");
}

find("#overview img").src = `${api}/overview`;
find("#overview img").onclick = ({ offsetX, offsetY, target }) =>
  map.panTo(
    place([left + (offsetX / target.width) * (right - left), top + (offsetY / target.height) * (bottom - top)]),
  );
map.on("move", drawOverview).on("zoom", drawScaleBar);
map.on("moveend", () => {
  const { lat, lng } = map.getCenter();
  remember({ x: Math.round(lng), y: Math.round(lat), zoom: map.getZoom().toFixed(2) });
});
addEventListener("hashchange", () => location.reload());
tiles("pixels", "", { maxNativeZoom: 0, className: "pixels" }).addTo(map);
drawScaleBar();
drawOverview();
map.getContainer().focus();
