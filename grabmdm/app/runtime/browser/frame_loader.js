// Loads an animation's frames from the server in batches, without rerunning the page.

const MAX_DELIVERY_RETRIES = 100;
const DELIVERY_RETRY_MS = 100;

export default function ({ data, setTriggerValue }) {
  const requestFrames = (stops) => setTriggerValue("request", { key: data.key, stops });
  const detail = { ...data, requestFrames };
  // Retries, because the figure component may not be mounted yet.
  const deliverFrames = (retriesLeft) => {
    const roots = [...document.querySelectorAll(".figure")]
      .filter((root) => root.figure?.player.animation?.key === data.key);
    for (const root of roots)
      root.querySelector(".film").dispatchEvent(new CustomEvent("grabmdm:frames", { detail }));
    if (!roots.length && retriesLeft) setTimeout(() => deliverFrames(retriesLeft - 1), DELIVERY_RETRY_MS);
  };
  deliverFrames(MAX_DELIVERY_RETRIES);
}
