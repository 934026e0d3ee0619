// Adapts a figure's layout to its size in pixels, which only the browser knows.

const NARROW_WINDOW = matchMedia("(max-width: 640px)");  // where Streamlit stacks its columns
const PANEL_TITLE = "panel title";  // the annotation's name
const MAX_LEGEND_ROWS_BELOW = 3;  // in a wide window, a longer legend stays beside the panels
const MAX_SMALL_PANEL_AREA = 0.25;  // as a fraction of the figure
// In pixels.
const LEGEND_SYMBOL_WIDTH = 45;
const TITLE_ROW_HEIGHT = 26;
const AXIS_LABEL_HEIGHT = 46;
const PANEL_GAP = 10;
const MAX_STACKED_PANEL_HEIGHT = 280;
const textContext = document.createElement("canvas").getContext("2d");

// `text` is escaped for Plotly, so an entity counts as one character.
function measureText(text, { size, family, weight = 400 }) {
  textContext.font = `${weight} ${size}px ${family}`;
  return textContext.measureText(String(text).replace(/&\w+;/g, "&")).width;
}

function wrapText(text, font, maxWidth) {
  const lines = [];
  for (const word of text.split(" ")) {
    if (lines.length && measureText(`${lines.at(-1)} ${word}`, font) <= maxWidth) lines.push(`${lines.pop()} ${word}`);
    else lines.push(word);
  }
  return lines;
}

// Returns the x and y domains of each panel, in the order of their numbers.
function listPanels(layout) {
  const panels = [];
  for (const [key, value] of Object.entries(layout)) {
    const [, kind, number] = key.match(/^(xaxis|scene)(\d*)$/) ?? [];
    const axes = kind === "xaxis" ? [value, layout[`yaxis${number}`]] : [];
    const domains = kind === "scene" ? [value.domain?.x, value.domain?.y] : axes.map((axis) => axis?.domain);
    if (domains[0] && domains[1]) panels.push({ index: Number(number || 1) - 1, domains, axes });
  }
  return panels.sort((first, second) => first.index - second.index);
}

// Pairs each panel title with the panel that it is centred above.
function attachTitles(panels, layout) {
  for (const title of (layout.annotations ?? []).filter(({ name }) => name === PANEL_TITLE)) {
    const computeOffset = ({ domains: [[left, right], [, top]] }) => Math.hypot((left + right) / 2 - title.x, top - title.y);
    const panel = panels.find((candidate) => computeOffset(candidate) < 0.01);
    if (panel) panel.title = title;
  }
}

// Puts the panels in rows: two small ones without axis labels share a row, and any other has its own.
// Returns the height of all rows.
function stackPanels(panels, width) {
  const rows = [];
  for (const panel of panels) {
    const [[left, right], [bottom, top]] = panel.domains;
    panel.hasLabels = panel.axes.some((axis) =>
      axis.visible !== false && (axis.showticklabels !== false || axis.title?.text));
    panel.isSmall = !panel.hasLabels && (right - left) * (top - bottom) < MAX_SMALL_PANEL_AREA;
    if (panel.isSmall && rows.at(-1)?.length === 1 && rows.at(-1)[0].isSmall) rows.at(-1).push(panel);
    else rows.push([panel]);
  }
  let height = 0;
  rows.forEach((row, rowIndex) => {
    if (rowIndex) height += TITLE_ROW_HEIGHT + (rows[rowIndex - 1][0].hasLabels ? AXIS_LABEL_HEIGHT : 0);
    const panelWidth = row[0].isSmall ? (width - PANEL_GAP) / 2 : width;
    const panelHeight = Math.min(0.8 * panelWidth, MAX_STACKED_PANEL_HEIGHT);
    row.forEach((panel, columnIndex) => {
      const left = columnIndex * (width - panelWidth);
      panel.bounds = [left, left + panelWidth, height, height + panelHeight];
    });
    height += panelHeight;
  });
  for (const { bounds: [left, right, top, bottom], domains, title } of panels) {
    domains[0].splice(0, 2, left / width, right / width);
    domains[1].splice(0, 2, 1 - bottom / height, 1 - top / height);
    if (title) Object.assign(title, { x: (left + right) / 2 / width, y: 1 - top / height });
  }
  return height;
}

// Keeps each colour bar beside the panel of its trace, instead of along the whole stack.
function moveColourBars({ data, layout }, panels) {
  for (const trace of data) {
    const colourBar = trace.colorbar ?? trace.marker?.colorbar;
    const index = Number((trace.scene ?? trace.xaxis ?? "").match(/\d*$/)[0] || 1) - 1;
    if (colourBar) alignColourBar(colourBar, panels.find((panel) => panel.index === index) ?? panels[0]);
  }
  if (layout.coloraxis?.colorbar) alignColourBar(layout.coloraxis.colorbar, panels[0]);
}

function alignColourBar(colourBar, { domains: [, [bottom, top]] }) {
  Object.assign(colourBar, { x: 1.02, xanchor: "left", y: top, yanchor: "top", len: top - bottom });
}

// Returns the rows that the legend needs in `width`, or 0 if there is no legend. Plotly gives all
// columns of a wrapped legend the width of the longest entry.
function countLegendRows({ data, layout }, font, width) {
  const names = data.filter((trace) => trace.showlegend).map((trace) => trace.name);
  if (layout.showlegend === false || !names.length) return 0;
  const entryWidths = names.map((name) => measureText(name, font) + LEGEND_SYMBOL_WIDTH);
  const title = layout.legend.title?.text;
  const titleWidth = title ? measureText(title, font) + PANEL_GAP : 0;
  if (entryWidths.reduce((sum, entryWidth) => sum + entryWidth, titleWidth) < width - PANEL_GAP) return 1;
  const columnCount = Math.max(1, Math.floor((width - PANEL_GAP) / Math.max(...entryWidths)));
  return Math.ceil(names.length / columnCount) + (title ? 1 : 0);
}

// Returns the height that the legend adds to the bottom margin.
function moveLegendBelow(layout, rowCount, font) {
  const legendHeight = Math.ceil(rowCount * (Math.max(1.3 * font.size, 16) + 3) + 10);
  const title = { ...layout.legend.title, side: rowCount > 1 ? "top" : "left", font: { size: font.size } };
  Object.assign(layout.legend, {
    orientation: "h", traceorder: "normal", title, maxheight: legendHeight + TITLE_ROW_HEIGHT,
    xref: "container", x: 0, xanchor: "left", yref: "container", y: 0, yanchor: "bottom",
  });
  // With automatic margins, Plotly makes the room for a legend at the container's edge.
  if (layout.margin.autoexpand === false) layout.margin.b += legendHeight;
  return legendHeight;
}

// Shrinks, and then truncates, each title that is wider than its panel.
function fitPanelTitles(panels, font, width) {
  for (const { title, domains: [[left, right]] } of panels.filter((panel) => panel.title)) {
    const maxWidth = (right - left) * width + PANEL_GAP;
    const textWidth = Math.max(...title.text.split("<br>").map((line) => measureText(line, font)));
    if (textWidth <= maxWidth) continue;
    const size = Math.max(0.8, maxWidth / textWidth) * font.size;
    title.font = { ...title.font, size };
    const characters = title.text.match(/&\w+;|./gu);
    const keptCount = Math.floor(characters.length * maxWidth / (textWidth * size / font.size) + 1e-6);
    if (keptCount >= characters.length || title.text.includes("<br>")) continue;
    const prefixLength = Math.ceil(keptCount / 2) - 1;
    characters.splice(prefixLength, characters.length - keptCount + 2, "…");
    title.text = characters.join("");
  }
}

// Returns the height that further lines add to the top margin.
function wrapFigureTitle(layout, font) {
  const titleFont = { ...font, size: 1.4 * font.size, ...layout.title.font };
  const lines = wrapText(layout.title.text, titleFont, layout.width);
  if (lines.length === 1) return 0;
  const addedHeight = Math.ceil(1.3 * titleFont.size * (lines.length - 1));
  // Plotly anchors a title of several lines at the baseline of the first.
  Object.assign(layout.title, { text: lines.join("<br>"), pad: { t: 8 + titleFont.size } });
  layout.margin.t += addedHeight;
  return addedHeight;
}

// Changes `figure.layout`, whose `width` and `height` are set. In a narrow window, `height` can grow.
function adaptLayout(figure, font) {
  const { layout } = figure;
  const { margin } = layout;
  const panels = listPanels(layout);
  attachTitles(panels, layout);
  if (NARROW_WINDOW.matches) {
    font = { ...font, size: 0.9 * font.size };
    layout.font = { size: font.size, ...layout.font };
    layout.title.font.size = 1.25 * font.size;
    if (layout.dragmode !== "lasso") layout.dragmode = false;  // so that a swipe scrolls the page
  }
  const legendRowCount = countLegendRows(figure, font, layout.width - margin.l - PANEL_GAP);
  const isLegendBelow = legendRowCount > 0
    && (NARROW_WINDOW.matches || (layout.meta?.hasSideColumn && legendRowCount <= MAX_LEGEND_ROWS_BELOW));
  if ((isLegendBelow || NARROW_WINDOW.matches) && !layout.coloraxis) margin.r = Math.min(margin.r, PANEL_GAP);
  const width = layout.width - margin.l - margin.r;
  let addedHeight = wrapFigureTitle(layout, font);
  if (NARROW_WINDOW.matches && panels.length > 1) {
    if (panels[0].title && margin.t < 2 * TITLE_ROW_HEIGHT) margin.t = 2 * TITLE_ROW_HEIGHT;
    const labelHeight = margin.autoexpand === false ? 0 : AXIS_LABEL_HEIGHT;
    layout.height = Math.round(stackPanels(panels, width) + margin.t + margin.b + labelHeight);
    addedHeight = 0;
    moveColourBars(figure, panels);
  }
  if (isLegendBelow) addedHeight += moveLegendBelow(layout, legendRowCount, font);
  if (NARROW_WINDOW.matches) layout.height += addedHeight;
  fitPanelTitles(panels, font, width);
}
