// The slice: fetches the picture of what is in sight, and draws it between axes.

import { clearedPen, drawColourBar, drawFrame, drawLevelAxis, drawSideAxis, rectangle } from "./drawing.js";
import { showGather } from "./gather.js";
import { followGestures } from "./gestures.js";
import { drawMarks, gatherName, layMarks, markAt } from "./marks.js";
import { rangeOf, showRange } from "./range.js";
import { showReadout } from "./readout.js";
import { Refusal, ask, oneAtATime } from "./requests.js";
import { byId, fill } from "./text.js";
import { keepView } from "./views.js";
import { VELOCITY, orientation, quantity, valueAt } from "./volume.js";

const MARGINS_PX = { left: 74, top: 16, numberedTop: 44, bottom: 42, numberedRight: 56, bar: 84, right: 18 };
/** A narrower canvas has no room for colour bars. */
const LEAST_WIDTH_FOR_BARS_PX = 560;
/** A draft is redone in full once the user has left it alone for this long. */
const SETTLING_MS = 300;
const ZOOM_STEP = 1.6;

const canvas = byId("section");
/** What the controls ask for; null if there is nothing to show. */
let scene = null;
let marks = [];
/** The latest picture, and the latest of a whole slice, which fills the gaps during a pan. */
let latest = null;
let backdrop = null;
let pointer = null;
let settling = null;
let isSettled = false;

export function showSection(wanted) {
  if (wanted?.file.id !== scene?.file.id || wanted?.direction !== scene?.direction) latest = backdrop = null;
  scene = wanted && { ...wanted, ...orientation(wanted.volume, wanted.direction) };
  refresh();
}

function refresh() {
  clearTimeout(settling);
  isSettled = false;
  draw();
  fetchPicture();
  readPointer();
}

function readPointer() {
  const sample = scene && pointer && scene.camera.sampleAt(pointer);
  const position = sample && [0, 1, 2].map((axis) => sample[scene.sides.indexOf(axis)] ?? scene.at);
  showReadout(position && { file: scene.file, volume: scene.volume, position });
  showGather(scene, position);
  const mark = pointer && markAt(marks, pointer);
  canvas.title = mark ? `Open the gather at ${gatherName(scene.volume, mark.gather)}` : "";
}

function colourBars({ volume, colours, overlay, scaling }) {
  const bar = (name, range, label) => ({ stops: new Map(volume.colour_maps).get(name), range, label });
  const label = Object.values(scaling).some(Boolean) ? "Scaled amplitude" : quantity(volume);
  const bars = [bar(colours, latest?.range ?? rangeOf(scene, volume.range), label)];
  return overlay > 0 ? [...bars, bar("Turbo", volume.overlay_range, VELOCITY)] : bars;
}

/** The headers' own numbers for the samples between `ends`, as an axis. */
function numberedAxis({ name, series, all }, ends) {
  const [first, step] = series[0];
  if (series.length === 1) return { label: name, leastStep: 1, ends: ends.map((end) => first + step * end) };
  // Uneven numbers have no scale, so each tick is named.
  return { label: name, leastStep: 1, ends: ends.map((end) => end + 1), name: (count) => all[count - 1] ?? "" };
}

function draw() {
  const pen = clearedPen(canvas);
  marks = [];
  if (!scene) return;
  const { left, bottom, bar, right } = MARGINS_PX;
  const axes = scene.sides.map((side) => scene.volume.axes[side]);
  const top = axes[0].numbers ? MARGINS_PX.numberedTop : MARGINS_PX.top;
  const bars = canvas.clientWidth >= LEAST_WIDTH_FOR_BARS_PX ? colourBars(scene) : [];
  const numbersPx = axes[1].numbers ? MARGINS_PX.numberedRight : 0;
  const rightPx = numbersPx + bar * bars.length + right;
  const frame = [[left, canvas.clientWidth - rightPx], [top, canvas.clientHeight - bottom]];
  const proportions = scene.isToScale ? axes.map((axis) => Math.abs(axis.step) * axis.count) : null;
  scene.camera.aim(frame, axes.map((axis) => axis.count), scene.flips, proportions);
  const { box, toPixel, toSample } = scene.camera;

  for (const { bitmap, windows } of [backdrop, latest].filter(Boolean)) {
    const edges = windows.map((ends, side) => ends.map((end) => toPixel[side](end - 0.5)));
    const [x, y, width, height] = rectangle(edges);
    pen.save();
    pen.beginPath();
    pen.rect(...rectangle(box));
    pen.clip();
    pen.transform(width, 0, 0, height, x, y);
    pen.imageSmoothingQuality = "high";
    pen.drawImage(bitmap, 0, 0, 1, 1);
    pen.restore();
  }
  drawFrame(pen, box);
  axes.forEach((axis, side) =>
    [drawLevelAxis, drawSideAxis][side](pen, box, {
      ends: box[side].map((end) => valueAt(axis, toSample[side](end))),
      label: axis.unit ? `${axis.label} (${axis.unit})` : axis.label,
      leastStep: !axis.unit && Number.isInteger(axis.step) ? 1 : 0,
    }),
  );
  axes.forEach(({ numbers }, side) => {
    const numbered = numbers && numberedAxis(numbers, box[side].map(toSample[side]));
    if (numbered) [drawLevelAxis, drawSideAxis][side](pen, box, { ...numbered, isTop: true, isRight: true });
  });
  bars.forEach((colours, index) => {
    const x = box[0][1] + numbersPx + 14 + index * bar;
    drawColourBar(pen, [[x, x + 12], box[1]], colours);
  });
  marks = layMarks(scene);
  drawMarks(pen, marks, scene);
}

const fetchPicture = oneAtATime(async () => {
  if (!scene) return;
  const { file, direction, sides, at, typedRange, clipFactor, fitsSlice, scaling, colours, overlay } = scene;
  const { box, counts } = scene.camera;
  const windows = scene.camera.windows();
  const [[left, right], [top, bottom]] = windows;
  const [width, height] = box.map(([start, end]) => Math.max(Math.round((end - start) * devicePixelRatio), 1));
  const ends = typedRange ? { low: typedRange[0], high: typedRange[1] } : { factor: clipFactor };
  const style = { at, ...ends, fit: fitsSlice, ...scaling, colours, overlay };
  const cut = { horizontal: sides[0], vertical: sides[1], left, right, top, bottom };
  const query = { file: file.id, ...cut, width, height, ...style };
  const key = JSON.stringify([query, file.revision]);
  const isStillWanted = () => scene?.file.id === file.id && scene.direction === direction;
  if (latest?.key !== key || (latest.isDraft && isSettled)) {
    canvas.ariaBusy = "true";
    try {
      const response = await ask("slice", { ...query, thorough: isSettled });
      const bitmap = await createImageBitmap(await response.blob());
      if (!isStillWanted()) return;
      const automatic = JSON.parse(response.headers.get("x-automatic-range"));
      const [look, range] = [JSON.stringify([style, file.revision]), rangeOf({ typedRange, clipFactor }, automatic)];
      latest = { key, look, range, bitmap, windows, isDraft: response.headers.has("x-draft") };
      showRange(automatic);
      if (windows.every(([first, end], side) => end - first === counts[side])) backdrop = latest;
      if (backdrop?.look !== look) backdrop = null;
      fill(byId("message"));
    } catch (error) {
      if (!isStillWanted() || !(error instanceof Refusal)) return;
      // The old picture would pass for the one that was asked for.
      latest = backdrop = null;
      fill(byId("message"), error.message);
    } finally {
      canvas.ariaBusy = "false";
    }
    draw();
  }
  if (latest?.isDraft) {
    clearTimeout(settling);
    settling = setTimeout(() => {
      isSettled = true;
      fetchPicture();
    }, SETTLING_MS);
  }
});

const moving = (move) => (...parts) => {
  if (!scene) return;
  move(...parts);
  refresh();
  keepView();
};

const magnify = moving((factor, point) => {
  const { box } = scene.camera;
  const isOverAxis = point && !scene.isToScale ? [point[1] > box[1][1], point[0] < box[0][0]] : [];
  scene.camera.magnify([isOverAxis[1] ? 1 : factor, isOverAxis[0] ? 1 : factor], point);
});
const fit = moving(() => scene.camera.fit());

followGestures(canvas, {
  pan: moving((pixels) => scene.camera.pan(pixels)),
  magnify,
  fit,
  hover(point) {
    pointer = point;
    readPointer();
  },
  tap(point) {
    const mark = markAt(marks, point);
    if (mark) canvas.dispatchEvent(new CustomEvent("gather", { detail: mark.gather }));
  },
});
byId("zoom-in").onclick = () => magnify(ZOOM_STEP);
byId("zoom-out").onclick = () => magnify(1 / ZOOM_STEP);
byId("fit").onclick = fit;
new ResizeObserver(refresh).observe(canvas);
