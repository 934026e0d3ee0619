// A Plotly figure that persists across script runs, so that it keeps its zoom and can animate its
// points. charts.py concatenates animation.js, transition.js, lasso.js and this file into one module.

const MARKUP = `
  <div class="plot" role="img"></div>
  <canvas></canvas>
  <svg class="lasso"><polygon></polygon></svg>
  <div class="film" hidden>
    <button type="button">Play</button>
    <label><span></span> <input type="range" min="0" step="1"></label>
    <output></output> <small></small>
  </div>
  <div class="facts"></div>
  <div class="reading">
    <span></span>
    <button type="button" data-format="png" title="Download this figure">PNG</button>
    <button type="button" data-format="svg" title="Download this figure">SVG</button>
  </div>
`;
const DISPOSAL_DELAY_MS = 1500;  // after Streamlit unmounts a figure, since it may be remounted
const PAGE_CONTENT = '[data-testid="stMainBlockContainer"]';
const PAGE_VIEWPORT = '[data-testid="stMain"]';
const COLUMN_ROW = '[data-testid="stHorizontalBlock"]';
const figures = new Map();

async function waitForPlotly() {
  if (!window.grabmdm?.plotly)
    await new Promise((resolve) => addEventListener("grabmdm:ready", resolve, { once: true }));
  return window.grabmdm.plotly;
}

function buildThemeTemplate(root) {
  const style = getComputedStyle(root);
  const readThemeVariable = (name) => style.getPropertyValue(`--st-${name}`).trim();
  const axis = { gridcolor: "#8883", linecolor: "#8886", zerolinecolor: "#8886" };
  const sceneAxis = { gridcolor: "#aaaaaa", zeroline: false, showbackground: false };
  const size = 0.82 * parseFloat(getComputedStyle(document.documentElement).fontSize);
  return { layout: {
    paper_bgcolor: readThemeVariable("background-color"),
    plot_bgcolor: readThemeVariable("background-color"),
    font: { color: readThemeVariable("text-color"), family: readThemeVariable("font"), size },
    modebar: { bgcolor: "#0000", color: "#888", activecolor: readThemeVariable("primary-color") },
    hoverlabel: { align: "left" },
    xaxis: { ...axis, showgrid: false },
    yaxis: axis,
    scene: { xaxis: sceneAxis, yaxis: sceneAxis, zaxis: sceneAxis },
  } };
}

// An explicit list, because Plotly's default buttons include an upload of the figure to its cloud.
function listModeBarButtons(layout) {
  if (layout.scene) return [["tableRotation", "resetCameraDefault3d"]];
  const selectionButtons = layout.dragmode === "lasso" ? ["lasso2d"] : [];
  return [[...selectionButtons, "zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d"]];
}

class Figure {
  constructor() {
    const root = Object.assign(document.createElement("div"), { className: "figure", innerHTML: MARKUP });
    root.figure = this;
    root.addEventListener("focusin", ({ target }) => { this.focusedElement = target; });
    root.addEventListener("focusout", ({ relatedTarget }) => { if (relatedTarget) this.focusedElement = null; });
    this.root = root;
    this.plot = root.querySelector(".plot");
    this.transition = new PointTransition(this.plot, root.querySelector("canvas"));
    this.player = new AnimationPlayer(root.querySelector(".film"), (frame) => this.showFrame(frame));
    for (const button of root.querySelectorAll("[data-format]"))
      button.onclick = () => this.downloadImage(button.dataset.format);
    this.resizeObserver = new ResizeObserver(() => this.frame && this.showFrame(this.frame));
    this.resizeObserver.observe(this.plot);
  }

  applyServerState({ data, setStateValue }) {
    // Events are state values, since a trigger value is lost if a frame request follows it at once.
    this.emitEvent = (name, event) => setStateValue(name, { ...event, time: Date.now() });
    this.fixedHeight = data.height;
    this.windowFill = data.windowFill;
    // The page's size changes with that of anything above the figure, and with the window's.
    if (this.windowFill)
      for (const element of [this.root.closest(PAGE_CONTENT), this.root.closest(PAGE_VIEWPORT)])
        if (element) this.resizeObserver.observe(element);
    this.updateHeight();
    if (this.player.applyServerState(data.animation, data.frame, this.emitEvent))
      this.showFrame(data.frame);
  }

  updateHeight() {
    let height = this.fixedHeight;
    if (this.windowFill) {
      const [minHeight, fraction, bottomMargin] = this.windowFill;
      const row = this.root.closest(COLUMN_ROW) ?? this.root;
      const pageTop = this.root.closest(PAGE_CONTENT)?.getBoundingClientRect().top ?? 0;
      const freeHeight = innerHeight - (row.getBoundingClientRect().top - pageTop) - bottomMargin;
      const captionHeight = this.root.offsetHeight - this.plot.offsetHeight;
      height = Math.max(minHeight, Math.floor(fraction * freeHeight - captionHeight));
    }
    this.plot.style.height = `${height}px`;
  }

  // `frame` holds `figure` (Plotly JSON), `title`, `caption` and `metrics`.
  async showFrame(frame) {
    this.frame = frame;
    this.root.querySelector(".reading span").textContent = frame.caption;
    this.root.querySelector(".facts")
      .replaceChildren(...Object.entries(frame.metrics).map(createMetricElement));
    this.plot.setAttribute("aria-label", `${frame.title}. ${frame.caption}`);
    const Plotly = await waitForPlotly();
    if (this.windowFill) this.updateHeight();
    const [width, height] = [this.plot.clientWidth, this.plot.offsetHeight];
    const template = buildThemeTemplate(this.root);
    const styleKey = JSON.stringify([width, height, template]);
    const isDrawn = frame.figure === this.drawnFigure && styleKey === this.styleKey;
    if (frame !== this.frame || !width || isDrawn) return;
    const { data, layout } = JSON.parse(frame.figure);
    const hasMoved = styleKey === this.styleKey && layout.uirevision !== this.plot.layout.uirevision;
    const isFirstDraw = !this.drawnFigure;
    [this.drawnFigure, this.styleKey] = [frame.figure, styleKey];
    // A figure with an explicit layout.width is for print, and does not take the theme.
    const redraw = () => Plotly.react(this.plot, {
      data,
      layout: { width, template: layout.width ? {} : template, ...layout, height },
      config: { displaylogo: false, modeBarButtons: listModeBarButtons(layout) },
    });
    await this.transition.animateRedraw(redraw, hasMoved);
    if (isFirstDraw) this.addPlotListeners();
    this.plot.dataset.drawn = performance.now();
  }

  addPlotListeners() {
    let hoveredPoint = null;
    const emitPointPick = ({ data, curveNumber, pointIndex }) => {
      if (data.meta?.picks)
        this.emitEvent("pick", { value: data.meta.picks[pointIndex] ?? data.meta.picks[0] });
      else if (this.plot.layout.meta?.selects)
        this.emitEvent("pick", { point: [curveNumber, pointIndex] });
    };
    const listVisibleTraces = () =>
      this.plot.data.flatMap((trace, index) => (trace.visible ?? true) === true ? [index] : []);
    const emitLassoPick = (outline) => this.emitEvent("pick", { ...outline, visible: listVisibleTraces() });
    listenForLasso(this.plot, this.root.querySelector("polygon"), emitLassoPick,
      () => hoveredPoint && emitPointPick(hoveredPoint));
    this.plot.on("plotly_click", ({ points }) => emitPointPick(points[0]));
    this.plot.on("plotly_hover", (event) => {
      hoveredPoint = event.points[0];
      showImage(event);
    });
    this.plot.on("plotly_unhover", () => {
      hoveredPoint = null;
      hideImage();
    });
    this.plot.onpointerleave = hideImage;
  }

  downloadImage(format) {
    const filename = this.frame.title.replace(/\W+/g, "-").toLowerCase() || "figure";
    // `exportLayout` restores what the page shows outside the figure, such as a shared legend.
    const layout = { ...this.plot.layout, ...this.plot.layout.meta?.exportLayout };
    const { width, height } = layout;
    const source = layout.meta?.exportLayout ? { data: this.plot.data, layout } : this.plot;
    window.Plotly.downloadImage(source, { format, filename, width, height, scale: format === "png" ? 4 : 1 });
  }

  dispose() {
    this.player.pause();
    this.player.pendingStop = null;
    this.transition.stop();
    this.resizeObserver.disconnect();
    this.frame = null;
    hideImage();
    if (this.drawnFigure) window.Plotly.purge(this.plot);
  }
}

function createMetricElement([name, value]) {
  const item = Object.assign(document.createElement("span"), { textContent: `${name}: ` });
  item.append(Object.assign(document.createElement("b"), { textContent: value }));
  return item;
}

// Shows an image sample beside the pointer. `customdata` has one digit per pixel: its darkness.
function showImage({ points: [{ data, customdata }], event }) {
  if (!data.meta?.imageWidth) return;
  hideImage();
  const image = Object.assign(document.createElement("canvas"), { className: "sample-image" });
  image.width = data.meta.imageWidth;
  image.height = customdata.length / image.width;
  const context = image.getContext("2d");
  [...customdata].forEach((darkness, index) => {
    context.fillStyle = `hsl(0 0% ${100 - 11 * darkness}%)`;
    context.fillRect(index % image.width, Math.floor(index / image.width), 1, 1);
  });
  image.style.translate = `${event.clientX - 32}px ${event.clientY + 28}px`;
  document.body.append(image);
}

function hideImage() {
  document.querySelector(".sample-image")?.remove();
}

export default function (component) {
  const { data: { key }, parentElement } = component;
  if (!figures.has(key)) figures.set(key, new Figure());
  const figure = figures.get(key);
  if (figure.root.parentNode !== parentElement) {
    parentElement.append(figure.root);
    if (document.activeElement === document.body) figure.focusedElement?.focus({ preventScroll: true });
  }
  figure.applyServerState(component);
  return () => setTimeout(() => {
    if (figure.root.isConnected || figures.get(key) !== figure) return;
    figures.delete(key);
    figure.dispose();
  }, DISPOSAL_DELAY_MS);
}
