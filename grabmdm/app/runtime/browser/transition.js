// Animates points to their new positions on a canvas, since moving thousands of SVG elements would
// drop frames.

const TRANSITION_MS = 320;

class PointTransition {
  constructor(plot, canvas) {
    Object.assign(this, { plot, canvas, markers: new Map() });
  }

  // Plotly reuses a point's SVG element across redraws, so the element identifies its start position.
  async animateRedraw(redraw, isAnimated) {
    if (!isAnimated) {
      this.stop();
      return redraw();
    }
    const startPositions = this.readPositions();
    if (this.progress < 1)
      for (const [point, marker] of this.markers) startPositions.set(point, interpolatePosition(marker, this.progress));
    this.stop();
    await redraw();
    this.markers = new Map([...this.readPositions()]
      .map(([point, to]) => [point, { from: startPositions.get(point) ?? to, to }]));
    if (this.markers.size) this.start();
  }

  readPositions() {
    const positions = new Map();
    for (const panel of this.plot.querySelectorAll(".cartesianlayer [clip-path][transform]")) {
      const [left, top] = parseTranslation(panel);
      for (const point of panel.querySelectorAll(".scatterlayer .point[transform]")) {
        const [x, y] = parseTranslation(point);
        positions.set(point, [left + x, top + y]);
      }
    }
    return positions;
  }

  start() {
    cancelAnimationFrame(this.frameRequestId);
    const outlines = new Map();
    for (const [point, marker] of this.markers) {
      const { fill, stroke, strokeWidth, opacity } = point.style;
      const outline = point.getAttribute("d");
      if (!outlines.has(outline)) outlines.set(outline, new Path2D(outline));
      const alpha = (opacity || 1) * (point.parentNode.parentNode.style.opacity || 1);
      Object.assign(marker, { fill, stroke, alpha, width: parseFloat(strokeWidth), path: outlines.get(outline) });
    }
    this.canvas.width = this.plot.clientWidth * devicePixelRatio;
    this.canvas.height = this.plot.clientHeight * devicePixelRatio;
    this.plot.parentNode.classList.add("gliding");
    const startTime = performance.now();
    const renderStep = () => {
      this.progress = computeTransitionProgress(startTime);
      if (this.progress === 1) return this.stop();
      this.drawPoints(this.progress);
      this.frameRequestId = requestAnimationFrame(renderStep);
    };
    renderStep();
  }

  drawPoints(progress) {
    const context = this.canvas.getContext("2d");
    context.resetTransform();
    context.clearRect(0, 0, this.canvas.width, this.canvas.height);
    for (const marker of this.markers.values()) {
      const [x, y] = interpolatePosition(marker, progress);
      context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, x * devicePixelRatio, y * devicePixelRatio);
      Object.assign(context, { globalAlpha: marker.alpha, fillStyle: marker.fill });
      if (marker.fill !== "none") context.fill(marker.path);
      if (marker.width) Object.assign(context, { strokeStyle: marker.stroke, lineWidth: marker.width }).stroke(marker.path);
    }
  }

  stop() {
    cancelAnimationFrame(this.frameRequestId);
    this.progress = 1;
    this.plot.parentNode.classList.remove("gliding");
  }
}

// Returns a fraction from 0 to 1, with smoothstep easing.
function computeTransitionProgress(startTime) {
  const elapsedFraction = Math.min(1, (performance.now() - startTime) / TRANSITION_MS);
  return elapsedFraction * elapsedFraction * (3 - 2 * elapsedFraction);
}

function parseTranslation(element) {
  return element.getAttribute("transform").slice("translate(".length, -1).split(",").map(Number);
}

function interpolatePosition({ from, to }, progress) {
  return from.map((start, axisIndex) => start + (to[axisIndex] - start) * progress);
}
