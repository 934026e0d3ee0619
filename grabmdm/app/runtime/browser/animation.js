// The slider and Play button under an animated figure. Frames are cached in the browser, so seeking
// needs no server round trip. A stop is the label of one slider position.

const DEBOUNCE_MS = 200;
const CONFIRMATION_TIMEOUT_MS = 4000;
const MAX_RETRIES = 2;
const FRAME_ACTION_BUTTON = ".st-key-frame_action button";

// A button that acts on the current frame must find the server at the frame on screen. The seek
// event is set in the capture phase, so the run that handles the click has applied it.
addEventListener("click", ({ target }) => {
  if (!target.closest?.(FRAME_ACTION_BUTTON)) return;
  for (const root of document.querySelectorAll(".figure")) root.figure?.player.commitImmediately();
}, true);

// State:
//   animation          the header from Animation.build_header; `at` is the server's stop index
//   currentStop        the stop that the slider shows
//   pendingStop        the stop that awaits the server's confirmation
//   isSeeking          the slider has moved, and its stop is not committed yet
//   isWaitingForFrame  the commit is deferred until the frame of currentStop arrives
class AnimationPlayer {
  constructor(controls, showFrame) {
    Object.assign(this, { controls, showFrame, frames: new Map() });
    this.slider = controls.querySelector("input");
    this.button = controls.querySelector("button");
    this.slider.oninput = () => {
      this.pause();
      this.seekTo(this.slider.valueAsNumber);
    };
    this.slider.onchange = () => this.commitStop();
    this.button.onclick = () => (this.playbackTimer ? this.pauseAndCommit() : this.play());
    controls.addEventListener("grabmdm:frames", ({ detail }) => this.receiveFrames(detail));
  }

  // Returns whether to show the server's `frame`: false while the user is at another stop.
  applyServerState(animation, frame, emitEvent) {
    const isSameAnimation = animation && animation.key === this.animation?.key;
    this.controls.hidden = !animation;
    if (!isSameAnimation) {
      this.pause();
      this.frames.clear();
      this.pendingStop = this.isSeeking = this.isWaitingForFrame = null;
    }
    const hasServerStopChanged = !isSameAnimation || animation.at !== this.animation.at;
    Object.assign(this, { animation, emitEvent });
    if (!animation) return true;
    const serverStop = animation.stops[animation.at];
    this.frames.set(serverStop, frame);
    this.controls.querySelector("label span").textContent = animation.label;
    this.slider.max = animation.stops.length - 1;
    const isUserControlled = this.isSeeking || this.playbackTimer
      || (this.pendingStop && this.pendingStop !== serverStop);
    if (!isUserControlled) this.pendingStop = null;
    if (isUserControlled || !(hasServerStopChanged || this.currentStop === serverStop)) {
      this.updateControls(animation.stops.indexOf(this.currentStop));
      return false;
    }
    this.updateControls(animation.at);
    return true;
  }

  // The stops without a cached frame, in loading order: forwards from the slider, then backwards.
  get missingStops() {
    const { stops } = this.animation;
    const index = this.slider.valueAsNumber;
    return [...stops.slice(index), ...stops.slice(0, index).reverse()].filter((stop) => !this.frames.has(stop));
  }

  // Caches a batch from frame_loader.js, and requests the frames that are still missing.
  receiveFrames({ key, frames, requestFrames }) {
    if (key !== this.animation?.key) return;
    for (const [stop, frame] of Object.entries(frames)) this.frames.set(stop, frame);
    if (this.currentStop in frames) this.showFrame(frames[this.currentStop]);
    this.updateControls(this.slider.valueAsNumber);
    if (this.isWaitingForFrame) this.commitStop();
    if (this.pendingStop === this.animation.stops[this.animation.at]) this.pendingStop = null;
    // The page rerun for pendingStop has priority; its frame loader resumes the requests.
    if (this.missingStops.length && !this.pendingStop) requestFrames(this.missingStops);
  }

  updateControls(index) {
    const { stops } = this.animation;
    this.slider.value = index;
    this.currentStop = stops[this.slider.valueAsNumber];
    this.slider.setAttribute("aria-valuetext", this.currentStop);
    this.controls.querySelector("output").textContent = this.currentStop;
    const loadedCount = stops.length - this.missingStops.length;
    this.controls.querySelector("small").textContent =
      loadedCount < stops.length ? `${loadedCount} of ${stops.length} ready` : "";
  }

  seekTo(index) {
    this.isSeeking = true;
    this.isWaitingForFrame = false;
    this.pendingStop = null;
    this.updateControls(index);
    if (this.frames.has(this.currentStop)) this.showFrame(this.frames.get(this.currentStop));
  }

  // Sends currentStop to the server, which updates the page, unless its frame is blank (no map).
  commitStop() {
    const frame = this.frames.get(this.currentStop);
    this.isSeeking = this.isWaitingForFrame = !frame;
    if (!frame || frame.isBlank) return;
    this.pendingStop = this.currentStop;
    this.scheduleSeekEvent(MAX_RETRIES, DEBOUNCE_MS);
  }

  // Debounces rapid moves into one event. Without a confirmation after the last retry, the slider
  // reverts to the server's stop.
  scheduleSeekEvent(retriesLeft, delayMs) {
    clearTimeout(this.seekEventTimer);
    this.seekEventTimer = setTimeout(() => {
      if (!this.pendingStop || this.isSeeking) return;
      if (retriesLeft < 0) {
        this.pendingStop = null;
        this.seekTo(this.animation.at);
        this.isSeeking = false;
        return;
      }
      this.emitEvent("seek", { stop: this.pendingStop });
      this.scheduleSeekEvent(retriesLeft - 1, CONFIRMATION_TIMEOUT_MS);
    }, delayMs);
  }

  play() {
    const lastIndex = this.animation.stops.length - 1;
    const advanceFrame = () => {
      const nextIndex = this.slider.valueAsNumber + 1;
      if (nextIndex > lastIndex) this.pauseAndCommit();
      else if (this.frames.has(this.animation.stops[nextIndex])) this.seekTo(nextIndex);
    };
    if (this.slider.valueAsNumber === lastIndex) this.seekTo(0);
    else advanceFrame();
    this.playbackTimer = setInterval(advanceFrame, this.animation.milliseconds);
    this.button.textContent = "Pause";
  }

  pause() {
    clearInterval(this.playbackTimer);
    this.playbackTimer = null;
    this.button.textContent = "Play";
  }

  pauseAndCommit() {
    this.pause();
    this.commitStop();
  }

  // Stops playback and sends currentStop without debouncing, unless the server already has it.
  commitImmediately() {
    if (!this.animation) return;
    this.pause();
    if (!this.pendingStop && this.currentStop === this.animation.stops[this.animation.at]) return;
    this.pendingStop = this.currentStop;
    this.isSeeking = this.isWaitingForFrame = false;
    clearTimeout(this.seekEventTimer);
    this.emitEvent("seek", { stop: this.currentStop });
  }
}
