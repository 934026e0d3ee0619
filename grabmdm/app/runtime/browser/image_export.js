// Saves a figure as a PNG or SVG file that stands alone.

const PNG_SCALE = 4;
const CSS_PIXELS_PER_METRE = 96 / 0.0254;
const PNG_HEADER_LENGTH = 33;  // the signature and the IHDR chunk

function computeCrc32(bytes) {
  let crc = ~0;
  for (const byte of bytes) {
    crc ^= byte;
    for (let bit = 0; bit < 8; bit++) crc = (crc >>> 1) ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc >>> 0;
}

// Returns the pHYs chunk, from which other programs take the physical size of a PNG.
function buildResolutionChunk(pixelsPerMetre) {
  const bytes = new Uint8Array(21);
  const view = new DataView(bytes.buffer);
  view.setUint32(0, 9);
  bytes.set(new TextEncoder().encode("pHYs"), 4);
  view.setUint32(8, pixelsPerMetre);
  view.setUint32(12, pixelsPerMetre);
  view.setUint8(16, 1);  // the unit is the metre
  view.setUint32(17, computeCrc32(bytes.subarray(4, 17)));
  return bytes;
}

// Returns the SVG of a figure with lines of text below it.
function appendCaption(svgText, caption, { width, height, template: { layout: theme } }) {
  const svg = new DOMParser().parseFromString(svgText, "image/svg+xml").documentElement;
  const font = { ...theme.font, family: "Arial, sans-serif" };
  const lines = wrapText(caption, font, width - 2 * PANEL_GAP);
  const lineHeight = Math.ceil(1.35 * font.size);
  const totalHeight = height + lineHeight * lines.length + PANEL_GAP;
  const createElement = (tag, attributes) => {
    const element = document.createElementNS(svg.namespaceURI, tag);
    for (const entry of Object.entries(attributes)) element.setAttribute(...entry);
    return element;
  };
  svg.prepend(createElement("rect", { width, height: totalHeight, fill: theme.paper_bgcolor }));
  lines.forEach((textContent, index) => svg.append(Object.assign(createElement("text", {
    x: PANEL_GAP, y: height + lineHeight * (index + 1),
    fill: font.color, "font-size": font.size, "font-family": font.family,
  }), { textContent })));
  svg.setAttribute("height", totalHeight);
  svg.setAttribute("viewBox", `0 0 ${width} ${totalHeight}`);
  return new XMLSerializer().serializeToString(svg);
}

async function renderPng(svgText) {
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(svgText)}` });
  await image.decode();
  const canvas = new OffscreenCanvas(PNG_SCALE * image.width, PNG_SCALE * image.height);
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  const png = await canvas.convertToBlob();
  const chunk = buildResolutionChunk(Math.round(PNG_SCALE * CSS_PIXELS_PER_METRE));
  return new Blob([png.slice(0, PNG_HEADER_LENGTH), chunk, png.slice(PNG_HEADER_LENGTH)], { type: png.type });
}

// Keeps the plot's zoom and hidden classes. An empty `caption` adds none.
async function downloadImage(plot, format, title, caption) {
  const data = plot.data.map((trace) => isCanvasTrace(trace) ? { ...trace, mode: "markers" } : trace);
  // `exportLayout` restores what the page shows outside the figure, such as a shared legend.
  const layout = { ...plot.layout, ...plot.layout.meta?.exportLayout };
  const { width, height } = layout;
  const config = { plotGlPixelRatio: format === "png" ? PNG_SCALE : 2 };
  const url = await window.Plotly.toImage({ data, layout, config }, { format: "svg", width, height });
  let svgText = decodeURIComponent(url.slice(url.indexOf(",") + 1));
  if (caption) svgText = appendCaption(svgText, caption, layout);
  const blob = format === "png" ? await renderPng(svgText) : new Blob([svgText], { type: "image/svg+xml" });
  const stem = title.replace(/[^\p{L}\p{N}]+/gu, "-").toLowerCase() || "figure";
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(blob), download: `${stem}.${format}` });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
