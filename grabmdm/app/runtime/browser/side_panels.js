// Paints the points of a map's side panels on a canvas behind the plot, since an SVG element for each
// would triple the time of a redraw. Plotly keeps their traces, for tooltips and axis ranges.

const COLOUR_LEVEL_COUNT = 64;

// The first trace of a class draws its legend symbol, so it needs Plotly's markers.
const isCanvasTrace = (trace) => trace.meta?.isSidePanel && trace.type === "scatter" && !trace.showlegend;

function decodeFloats(values) {
  if (!values.bdata) return values;
  return new Float32Array(Uint8Array.from(atob(values.bdata), (byte) => byte.charCodeAt(0)).buffer);
}

// Returns a function from a value to its colour. The stops of `colorscale` are hexadecimal codes.
function buildColourScale({ cmin, cmax, colorscale }) {
  const parseChannels = (code) => [1, 3, 5].map((offset) => parseInt(code.slice(offset, offset + 2), 16));
  const colours = Array.from({ length: COLOUR_LEVEL_COUNT + 1 }, (_, level) => {
    const fraction = level / COLOUR_LEVEL_COUNT;
    const index = Math.max(1, colorscale.findIndex(([stop]) => stop >= fraction));
    const [[start, startCode], [end, endCode]] = colorscale.slice(index - 1, index + 1);
    const weight = (fraction - start) / (end - start);
    return `rgb(${interpolatePosition({ from: parseChannels(startCode), to: parseChannels(endCode) }, weight)})`;
  });
  return (value) => colours[Math.round(COLOUR_LEVEL_COUNT * (value - cmin) / (cmax - cmin || 1))] ?? "#888";
}

function addMarkerPath(context, symbol, x, y, radius) {
  if (symbol === "square") return context.rect(x - radius, y - radius, 2 * radius, 2 * radius);
  if (symbol === "cross") {
    context.rect(x - radius, y - radius / 3, 2 * radius, 2 * radius / 3);
    return context.rect(x - radius / 3, y - radius, 2 * radius / 3, 2 * radius);
  }
  if (symbol !== "diamond") return context.arc(x, y, radius, 0, 2 * Math.PI);
  for (const [xSign, ySign] of [[1, 0], [0, 1], [-1, 0], [0, -1]])
    context.lineTo(x + 1.3 * radius * xSign, y + 1.3 * radius * ySign);
}

class SidePanelLayer {
  constructor(plot, canvas) {
    Object.assign(this, { plot, canvas, traces: [], markers: new Map() });
  }

  // Takes over the markers of the side panels, and changes `data` and `layout` accordingly.
  adoptTraces({ data, layout }) {
    this.traces = data.flatMap((trace, index) => {
      if (!isCanvasTrace(trace)) return [];
      trace.mode = "none";
      const { color, coloraxis, size, symbol } = trace.marker;
      const colours = coloraxis && Array.from(decodeFloats(color), buildColourScale(layout.coloraxis));
      trace.hoverlabel = { bgcolor: coloraxis ? "#444" : color };
      return [{ ...trace, index, size, symbol, color, colours, x: decodeFloats(trace.x), y: decodeFloats(trace.y) }];
    });
    if (this.traces.length) layout.paper_bgcolor = layout.plot_bgcolor = "rgba(0,0,0,0)";
  }

  // Call it after each change of the plot. With `hasMoved`, the points start at their last positions.
  updateMarkers(hasMoved) {
    cancelAnimationFrame(this.frameRequestId);
    const previousMarkers = hasMoved ? this.markers : new Map();
    this.markers = new Map();
    for (const trace of this.traces)
      if ((this.plot.data[trace.index].visible ?? true) === true) this.addMarkers(trace, previousMarkers);
    this.canvas.hidden = !this.markers.size;
    if (this.canvas.hidden) return;
    this.canvas.width = this.plot.clientWidth * devicePixelRatio;
    this.canvas.height = this.plot.clientHeight * devicePixelRatio;
    const isStatic = [...this.markers.values()].every(({ from, to }) => Math.hypot(from[0] - to[0], from[1] - to[1]) < 1);
    const startTime = performance.now();
    const renderStep = () => {
      const progress = isStatic ? 1 : computeTransitionProgress(startTime);
      this.drawMarkers(progress);
      if (progress < 1) this.frameRequestId = requestAnimationFrame(renderStep);
    };
    renderStep();
  }

  addMarkers(trace, previousMarkers) {
    const { layout } = this.plot;
    const { l: left, r: right, t: top, b: bottom } = layout.margin;
    const buildScale = (axisId, origin, length) => {
      const { range: [start, stop], domain: [low, high] } = layout[axisId.replace(/^./, "$&axis")];
      return (value) => {
        const fraction = (value - start) / (stop - start);
        return fraction < 0 || fraction > 1 ? NaN : origin + length * (low + fraction * (high - low));
      };
    };
    const scaleX = buildScale(trace.xaxis, left, layout.width - left - right);
    const scaleY = buildScale(trace.yaxis, layout.height - bottom, top + bottom - layout.height);
    const selectedIndices = new Set(trace.selectedpoints);
    trace.text.forEach((sampleId, index) => {
      const to = [scaleX(trace.x[index]), scaleY(trace.y[index])];
      if (to.some(Number.isNaN)) return;
      const key = `${trace.xaxis} ${sampleId}`;
      const style = (selectedIndices.has(index) ? trace.selected : trace.unselected)?.marker;
      this.markers.set(key, {
        from: previousMarkers.get(key)?.position ?? to,
        to,
        symbol: trace.symbol,
        colour: trace.colours?.[index] ?? trace.color,
        radius: (style?.size ?? trace.size) / 2,
        alpha: style?.opacity ?? 1,
      });
    });
  }

  drawMarkers(progress) {
    const context = this.canvas.getContext("2d");
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.clearRect(0, 0, this.canvas.width, this.canvas.height);
    let [colour, alpha] = [];
    for (const marker of this.markers.values()) {
      if (marker.colour !== colour) context.fillStyle = colour = marker.colour;
      if (marker.alpha !== alpha) context.globalAlpha = alpha = marker.alpha;
      marker.position = interpolatePosition(marker, progress);
      context.beginPath();
      addMarkerPath(context, marker.symbol, ...marker.position, marker.radius);
      context.fill();
    }
  }
}
