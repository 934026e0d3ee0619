// Lasso selection that reports its outline immediately. Plotly's lasso would first redraw every point.

const MIN_DRAG_PIXELS = 5;  // a shorter drag is a click

function listenForLasso(plot, polygon, onOutline, onClick) {
  plot.addEventListener("pointerdown", (downEvent) => {
    const panel = downEvent.target.closest(".nsewdrag");
    if (!panel || downEvent.button || plot.layout.dragmode !== "lasso") return;
    downEvent.preventDefault();  // so Plotly gets no mouse events of this drag
    const [panelBounds, plotBounds] = [panel.getBoundingClientRect(), plot.getBoundingClientRect()];
    const path = [[downEvent.clientX, downEvent.clientY]];
    const dragController = new AbortController();
    const addDragListener = (eventType, listener) =>
      addEventListener(eventType, listener, { signal: dragController.signal });
    const endDrag = () => {
      dragController.abort();
      polygon.setAttribute("points", "");
    };
    addDragListener("pointermove", ({ clientX, clientY }) => {
      path.push([clientX, clientY]);
      polygon.setAttribute("points",
        path.map(([x, y]) => `${x - plotBounds.x},${y - plotBounds.y}`).join(" "));
    });
    addDragListener("pointercancel", endDrag);
    addDragListener("pointerup", () => {
      endDrag();
      if (path.every(([x, y]) => Math.hypot(x - path[0][0], y - path[0][1]) < MIN_DRAG_PIXELS))
        return onClick();
      const subplotNumber = panel.dataset.subplot.match(/\d*$/)[0];
      const toDataCoordinate = (axis, fraction) => {
        const [start, stop] = plot.layout[`${axis}axis${subplotNumber}`].range;
        return start + fraction * (stop - start);
      };
      onOutline({
        panel: Number(subplotNumber || 1) - 1,
        x: path.map(([x]) => toDataCoordinate("x", (x - panelBounds.left) / panelBounds.width)),
        y: path.map(([, y]) => toDataCoordinate("y", (panelBounds.bottom - y) / panelBounds.height)),
      });
    });
  }, true);
}
