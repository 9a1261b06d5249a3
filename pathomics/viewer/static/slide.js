import { element, find } from "./common.js";
import { slide } from "./map.js";
import "./layers.js";
import "./corrections.js";

const { id, patient, prediction, notes } = slide;
const chance = prediction?.probability?.toFixed(2);
const scored = prediction?.class && `Predicted ${prediction.class}${chance ? `, probability ${chance}` : ""}`;
document.title = id;
find("#name").textContent = id;
find("#about").append(
  ...[patient && patient !== id && `Patient ${patient}`, scored].filter(Boolean).map((text) => element("p", {}, text)),
  ...[...(prediction?.cautions ?? []), ...notes].map((text) => element("p", { className: "flag" }, text)),
);
