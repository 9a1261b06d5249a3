import { ask, css, element, find, number, say, signed, swatch } from "./common.js";
import { address, api, closeZoom, map, place, remember, slide, tiles } from "./map.js";

const control = (name) => find(`[name=${name}]`);
export const hidden = new Set(JSON.parse(address.get("hide") ?? "[]"));

function colourScale(colours, low, high, caption) {
  const bar = element("b");
  bar.style.background = `linear-gradient(to right, ${colours.map(css)})`;
  return [bar, element("span", {}, low), element("span", {}, high), element("p", { className: "hint" }, caption)];
}

// `build` gives the layer for the controls as they stand. A slow answer must not replace a later one.
function manage(name, choice, build) {
  let [layer, latest] = [null, 0];
  const pane = map.createPane(name);
  pane.style.zIndex = { shap: 250, nuclei: 300, areas: 350 }[name];
  const fade = () => pane.style.setProperty("opacity", control(`${name}Opacity`).value / 100);
  const update = async () => {
    const turn = ++latest;
    layer?.remove();
    find(`#${name}`).classList.toggle("off", !control(name).checked);
    const built = control(name).checked ? await build(() => turn === latest) : null;
    if (turn === latest) layer = built?.addTo(map);
  };
  for (const key of [name, `${name}Opacity`, ...choice]) {
    const input = control(key);
    const isBox = input.type === "checkbox";
    if (address.has(key)) input[isBox ? "checked" : "value"] = isBox ? address.get(key) === "true" : address.get(key);
    input.addEventListener("change", () => {
      if (choice.includes(key)) control(name).checked = true;
      remember({ [key]: input.value, [name]: control(name).checked });
      if (input.type !== "range") update();
    });
  }
  control(`${name}Opacity`).oninput = fade;
  find(`#${name}`).hidden = false;
  fade();
  update();
  return update;
}

async function areas() {
  const parts = await ask(`${api}/areas`);
  const key = (part) =>
    element(
      "p",
      {},
      swatch(part.colour),
      part.name,
      element("span", {}, part.area_mm2 ? `${number(part.area_mm2, 2)} mm²` : ""),
    );
  find("#areas .legend").replaceChildren(...parts.map(key));
  const style = (part, index) => ({ color: css(part.colour), weight: 2, fill: index > 0, fillOpacity: 0.4 });
  return L.layerGroup(
    parts.map((part, index) => L.geoJSON(part.shape, { ...style(part, index), pane: "areas", interactive: false })),
  );
}

async function nuclei(isLatest) {
  const measurement = slide.measurements.find((one) => one.name === control("measurement").value);
  const query = new URLSearchParams([
    ["measurement", measurement?.name ?? ""],
    ...[...hidden].map((name) => ["hide", name]),
  ]);
  const legend = measurement && (await ask(`${api}/legend?${query}`));
  if (!isLatest()) return null;
  const ends = legend && [legend.low, legend.high].map((value) => `${number(value)} ${measurement.unit}`);
  find("#nuclei .scale").replaceChildren(...(legend ? colourScale(legend.colours, ...ends, measurement.meaning) : []));
  find("#nuclei .legend").classList.toggle("plain", Boolean(legend));
  return tiles("nuclei", query, { pane: "nuclei", className: "nuclei" });
}

async function shap(isLatest) {
  const feature = slide.features.find((one) => one.name === control("feature").value);
  const query = new URLSearchParams({ feature: feature?.name ?? "" });
  say("Tracing the score to the tissue…");
  const { limit, colours, hotspots, side } = await ask(`${api}/hotspots?${query}`);
  say("");
  if (!isLatest()) return null;
  const caption = feature?.meaning ?? "Each square's share of the score.";
  find("#shap .scale").replaceChildren(
    ...colourScale(colours, `lowers: ${signed(-limit)}`, `raises: ${signed(limit)}`, caption),
  );
  const markers = hotspots.map((spot, index) => {
    const go = () => map.flyTo(place(spot.at), Math.min(closeZoom, Math.log2(400 / side)), { duration: 0.8 });
    const label = () => element("b", { className: spot.share > 0 ? "raises" : "lowers" }, String(index + 1));
    spot.button = element("button", { onclick: go, title: `${signed(spot.share)}, mostly ${spot.feature}` }, label());
    const icon = L.divIcon({ html: label(), className: "hotspot", iconSize: [22, 22] });
    return L.marker(place(spot.at), { icon, title: spot.button.title }).on("click", go);
  });
  find("#shap .hotspots").replaceChildren("Hotspots", ...hotspots.map((spot) => spot.button));
  return L.layerGroup([tiles("shap", query, { pane: "shap", className: "shap" }), ...markers]);
}

manage("areas", [], areas);
if (slide.types.length) {
  control("measurement").append(...slide.measurements.map(({ name }) => new Option(name)));
  const update = manage("nuclei", ["measurement"], nuclei);
  for (const [name, colour, count] of slide.types.filter(([, , count]) => count)) {
    const onchange = () => {
      if (!hidden.delete(name)) hidden.add(name);
      remember({ hide: JSON.stringify([...hidden]) });
      update();
    };
    const box = element("input", { type: "checkbox", checked: !hidden.has(name), onchange });
    find("#nuclei .legend").append(
      element("label", {}, box, swatch(colour), name, element("span", {}, number(count, 9))),
    );
  }
}
if (slide.features) {
  control("feature").append(...slide.features.map(({ name, shap }) => new Option(`${signed(shap)} ${name}`, name)));
  manage("shap", ["feature"], shap);
}
