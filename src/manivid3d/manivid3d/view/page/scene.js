// Runs in the frame of the 3D view, before viser's own client.

const SELDOM = 1000; // milliseconds between drawings without a graphics card
const LINGER = 600; // milliseconds after a pointer's last move for which drawing is at full pace

addEventListener("keydown", ({ key }) => key === "Escape" && parent.postMessage("stop", origin));

// viser draws without pause. In software that fills a core, which the arm's programs may need.
const context = document.createElement("canvas").getContext("webgl2");
const names = context?.getExtension("WEBGL_debug_renderer_info");
const renderer = names ? context.getParameter(names.UNMASKED_RENDERER_WEBGL) : "";
context?.getExtension("WEBGL_lose_context")?.loseContext();

if (/swiftshader|llvmpipe|software|basic render/i.test(renderer)) {
  const request = requestAnimationFrame.bind(window);
  const waiting = new Map();
  let count = 0;
  let drawnAt = -Infinity;
  let handledAt = -Infinity;
  let timer;
  let isRequested = false;

  const draw = (now) => {
    [drawnAt, isRequested] = [now, false];
    for (const [id, callback] of [...waiting]) if (waiting.delete(id)) callback(now);
  };
  const schedule = () => {
    if (isRequested || !waiting.size) return;
    const now = performance.now();
    clearTimeout(timer);
    isRequested = now < handledAt + LINGER || now >= drawnAt + SELDOM;
    if (isRequested) request(draw);
    else timer = setTimeout(schedule, drawnAt + SELDOM - now);
  };

  window.requestAnimationFrame = (callback) => {
    waiting.set(++count, callback);
    schedule();
    return count;
  };
  window.cancelAnimationFrame = (id) => waiting.delete(id);
  for (const name of ["pointerdown", "pointermove", "wheel"]) {
    addEventListener(name, () => ((handledAt = performance.now()), schedule()), true);
  }
}
