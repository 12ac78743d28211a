// The gather beside an image: the one nearest to the pointer, over the depths that are in sight.

import { clamp, clearedPen, drawFrame, drawLevelAxis, drawSideAxis, linear, rectangle } from "./drawing.js";
import { gatherName } from "./marks.js";
import { ask, askJson, oneAtATime } from "./requests.js";
import { byId, fill } from "./text.js";
import { valueAt } from "./volume.js";

const canvas = byId("gather-picture");
/** The image's file and volume, the gather's index, and the image's top and bottom; or null. */
let wanted = null;
/** The gathers' axes and the image that they go with, and the latest picture. */
let described = null;
let latest = null;

/** Without a `position`, the gather stays; at first it is the one in the middle. */
export function showGather(scene, position) {
  const marks = scene?.file.gathers && scene.showsMarks ? scene.volume.marks : [];
  byId("gather-panel").hidden = !marks.length;
  if (!marks.length) return void (wanted = null);
  const { file, volume, direction, camera: { box, toSample } } = scene;
  const distance = (mark) => Math.hypot(...mark.position.map((at, axis) => at - position[axis]));
  const nearest = position && marks.reduce((best, mark) => (distance(mark) < distance(best) ? mark : best));
  const kept = wanted?.file.gathers === file.gathers && marks.find((mark) => mark.gather === wanted.gather);
  const samples = direction === 2 ? [-0.5, volume.axes[2].count - 0.5] : box[1].map(toSample[1]);
  const { gather } = nearest || kept || marks[marks.length >> 1];
  wanted = { file, volume, gather, ends: samples.map((sample) => valueAt(volume.axes[2], sample)) };
  update();
}

const update = oneAtATime(async () => {
  if (!wanted) return;
  const { file, volume, gather } = wanted;
  try {
    if (described?.volume !== volume) described = { volume, ...(await askJson("description", { file: file.gathers })) };
    if (latest?.volume !== volume || latest.gather !== gather) {
      const [right, bottom] = described.axes.slice(1).map((axis) => axis.count);
      const cut = { horizontal: 1, vertical: 2, at: gather, left: 0, right, top: 0, bottom };
      const size = { width: clamp(right, 300, 600), height: clamp(2 * bottom, 400, 2000) };
      const response = await ask("slice", { file: file.gathers, ...cut, ...size, fit: true, colours: "Grey" });
      latest = { volume, gather, bitmap: await createImageBitmap(await response.blob()) };
    }
  } catch {
    // The gathers are being written anew, and their image will follow.
    latest = null;
  }
  draw();
});

function draw() {
  if (!wanted) return;
  const pen = clearedPen(canvas);
  fill(byId("gather-name"), latest ? gatherName(latest.volume, latest.gather) : "");
  if (!latest) return;
  const box = [[62, canvas.clientWidth - 10], [8, canvas.clientHeight - 38]];
  const axes = described.axes.slice(1);
  const [across, down] = axes.map((axis) => [-0.5, axis.count - 0.5].map((sample) => valueAt(axis, sample)));
  pen.save();
  pen.beginPath();
  pen.rect(...rectangle(box));
  pen.clip();
  pen.drawImage(latest.bitmap, ...rectangle([box[0], down.map(linear(wanted.ends, box[1]))]));
  pen.restore();
  const labels = axes.map(({ label, unit }) => (unit ? `${label} (${unit})` : label));
  drawFrame(pen, box);
  drawLevelAxis(pen, box, { ends: across, label: labels[0] });
  drawSideAxis(pen, box, { ends: wanted.ends, label: labels[1] });
}
