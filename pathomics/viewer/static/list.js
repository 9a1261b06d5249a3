import { ask, element, find, number, say } from "./common.js";

let slides = await ask("api/slides");
let order = null;

const flags = (slide) => [...slide.flags, ...(slide.prediction?.cautions ?? [])];
const link = (slide, content) => element("a", { href: `slide.html#${new URLSearchParams({ id: slide.id })}` }, content);
const thumbnail = (slide) =>
  element("img", { loading: "lazy", alt: "", src: `api/thumbnails/${encodeURIComponent(slide.id)}` });
const columns = [
  { title: "", show: (slide) => link(slide, thumbnail(slide)) },
  { title: "Slide", value: (slide) => slide.id, show: (slide) => link(slide, slide.id) },
  slides.some((slide) => slide.patient !== slide.id) && { title: "Patient", value: (slide) => slide.patient },
  { title: "Tissue, mm²", value: (slide) => slide.area_mm2, show: (slide) => number(slide.area_mm2) },
  { title: "Nuclei", value: (slide) => slide.nuclei, show: (slide) => number(slide.nuclei, 9) },
  slides[0].prediction && { title: "Predicted", value: (slide) => slide.prediction.class },
  slides.some((slide) => Number.isFinite(slide.prediction?.probability)) && {
    title: "Probability",
    value: (slide) => slide.prediction.probability,
    show: (slide) => slide.prediction.probability?.toFixed(2),
  },
  {
    title: "Flags",
    value: (slide) => flags(slide).join("; ") || null,
    show: (slide) => element("div", {}, ...flags(slide).map((text) => element("p", { className: "flag" }, text))),
  },
  { title: "Corrections", value: (slide) => (slide.saved ? "saved" : null) },
].filter(Boolean);

const collator = new Intl.Collator("en", { numeric: true });

function compare(one, other) {
  const [a, b] = [one, other].map((slide) => order.column.value(slide) ?? null);
  if (a === null || b === null) return (a === null) - (b === null);
  return order.sign * (typeof a === "number" ? a - b : collator.compare(a, b));
}

function draw() {
  const words = find("#search").value.toLowerCase().split(/\s+/);
  const text = (slide) => [slide.id, slide.patient, slide.prediction?.class, ...flags(slide)].join(" ").toLowerCase();
  const shown = slides.filter((slide) => words.every((word) => text(slide).includes(word)));
  const cells = (slide) => columns.map((column) => element("td", {}, (column.show ?? column.value)(slide)));
  find("#rows").replaceChildren(
    ...(order ? shown.sort(compare) : shown).map((slide) => element("tr", {}, ...cells(slide))),
  );
  find("#count").textContent = `${shown.length} of ${slides.length}`;
  find("#save-all").hidden = new Set(slides.map((slide) => slide.saved)).size < 2;
  for (const column of columns) {
    column.heading.ariaSort = order?.column === column ? (order.sign > 0 ? "ascending" : "descending") : null;
  }
}

for (const column of columns) {
  const onclick = () => {
    order = { column, sign: order?.column === column ? -order.sign : 1 };
    draw();
  };
  column.heading = element("th", {}, column.value && element("button", { onclick }, column.title));
  find("#columns").append(column.heading);
}
find("#search").oninput = draw;
find("#save-all").onclick = async () => {
  slides = await ask("api/regions", {});
  say("Every slide now has a file, for extract roi=.");
  draw();
};
draw();
