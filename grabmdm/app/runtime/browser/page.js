// One-time page setup: loads Plotly, merges browser history entries, redirects the Stop button, and
// guards against unintended actions.

// On a page switch, Streamlit empties the query and then pushes the path and the query separately.
// These are merged into one history entry, so that Back reverts them all.
function mergeHistorySteps() {
  const pushState = history.pushState.bind(history);
  let departurePath = null;
  history.pushState = (...stateArguments) => {
    const path = location.pathname;
    if (departurePath) history.replaceState(...stateArguments);
    else pushState(...stateArguments);
    if (!location.search) departurePath ??= path;
    else if (location.pathname !== departurePath) departurePath = null;
  };
  addEventListener("popstate", () => { departurePath = null; });
}

// Streamlit's Stop button would leave the page partly rendered. The page's own renders the rest.
function redirectStopButton() {
  document.addEventListener("click", (event) => {
    const stopButton = document.querySelector(".st-key-stop button, .st-key-stop_sweep button");
    if (!stopButton || !event.target.closest?.('[data-testid="stStatusWidget"] button')) return;
    event.stopPropagation();
    stopButton.click();
  }, true);
}

// The Undo and Redo shortcuts of the page would otherwise take these keys from a text box.
function leaveUndoKeysToTextBoxes() {
  addEventListener("keydown", (event) => {
    const isUndoKey = (event.ctrlKey || event.metaKey)
      && (event.key.toLowerCase() === "z" || event.keyCode === 90);
    const isTextBox = event.target.matches?.(
      "textarea, [contenteditable], input:not([type=range], [type=checkbox], [type=radio], [type=file])");
    const isClosedMenu = event.target.matches?.('[role=combobox]:not([aria-expanded=true])');
    if (isUndoKey && isTextBox && !isClosedMenu) event.stopImmediatePropagation();
  }, true);
}

// After the first click of a double click, another button can move under the pointer.
function ignoreRetargetedDoubleClicks() {
  let firstTarget = null;
  addEventListener("click", (event) => {
    const button = event.target.closest?.('[data-testid="stButton"] button');
    const target = button?.closest('[class*="st-key-"]')?.className.match(/st-key-\S+/)[0];
    if (event.detail <= 1) firstTarget = target;
    else if (button && target !== firstTarget) event.stopImmediatePropagation();
  }, true);
}

// Plotly loads while the server is still computing the first figure.
function loadPlotly(url) {
  return new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: url });
    script.onload = () => resolve(window.Plotly);
    script.onerror = reject;
    document.head.append(script);
  });
}

export default function ({ data }) {
  const namespace = (window.grabmdm ??= {});
  if (!namespace.plotly) {
    namespace.plotly = loadPlotly(data.plotly);
    mergeHistorySteps();
    redirectStopButton();
    leaveUndoKeysToTextBoxes();
    ignoreRetargetedDoubleClicks();
    dispatchEvent(new Event("grabmdm:ready"));
  }
}
