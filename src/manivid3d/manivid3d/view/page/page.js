// Shows the states that the server sends, and sends back what a person does. Every string from the
// server goes into `textContent`, so nothing that a user's file names can become markup.

const RETRY = 1000; // milliseconds between attempts to reach the server
const SILENCE = 3000; // milliseconds without a state, after which the page says that it is stale

const $ = (id) => document.getElementById(id);
const buttons = [...document.querySelectorAll("[data-button]")];
const tabs = [...document.querySelectorAll("[role=tab]")];
let socket, state, watchdog, sliding;
let hasChosenTab = false;

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function announce(tone, headline, detail) {
  $("bar").className = tone;
  write($("headline"), headline);
  write($("detail"), detail);
}

// An order is never kept for later, so a page that comes back moves nothing.
function send(order, values = {}) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(JSON.stringify({ order, ...values }));
}

function connect() {
  socket = new WebSocket(new URL("control", location.href).href.replace("http", "ws"));
  socket.onopen = () => $("scene").contentWindow.location.replace("scene/");
  socket.onmessage = ({ data }) => {
    if (data instanceof Blob) return showPicture(data);
    show(JSON.parse(data));
    socket.send("seen");
    clearTimeout(watchdog);
    watchdog = setTimeout(() => freeze("The server does not answer", "This picture is old."), SILENCE);
  };
  socket.onclose = () => {
    clearTimeout(watchdog);
    $("stop").disabled = true;
    reconnect();
  };
}

async function reconnect() {
  const answer = await fetch("page.css").catch(() => null);
  if (answer?.status === 403) {
    freeze("This link has expired", "The server has started again. Open the new link that it printed.");
    return;
  }
  freeze("Not connected", "Any motion from this page has ended, and its buttons do nothing. Trying again…");
  setTimeout(answer ? connect : reconnect, RETRY);
}

function freeze(headline, detail) {
  announce("stopped", headline, detail);
  document.body.classList.add("stale");
  for (const button of buttons) button.disabled = true;
}

// An image element would load each picture as a resource, which a browser may keep.
async function showPicture(jpeg) {
  const bitmap = await createImageBitmap(jpeg);
  const canvas = Object.assign($("picture"), { width: bitmap.width, height: bitmap.height });
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  bitmap.close();
}

function show(next) {
  state = next;
  document.body.classList.remove("stale");
  $("stop").disabled = false;
  announce(state.tone, state.headline, state.detail);
  for (const id of ["notice", "prompt", "subject", "command"]) write($(id), state[id]);
  for (const button of buttons) {
    button.hidden = !(button.dataset.button in state.buttons);
    button.disabled = !state.buttons[button.dataset.button];
  }
  const isFound = state.confidence !== null;
  const found = isFound ? `Camera found, ${Math.round(100 * state.confidence)}% confident` : "Robot not found";
  write($("confidence"), state.is_live ? found : "No frames");
  $("confidence").classList.toggle("bad", !isFound);
  $("camera").classList.toggle("silent", !state.is_live);
  showSetup();
  showSimulation();
}

function showSetup() {
  state.steps.forEach((step, index) => {
    const item = $("steps").children[index] ?? $("steps").appendChild($("step").content.firstChild.cloneNode(true));
    item.className = step.status;
    [step.title, step.detail, step.fix].forEach((text, part) => write(item.children[part], text));
  });
  const passed = state.steps.filter((step) => step.status === "ok").length;
  write($("passed"), `${passed}/${state.steps.length}`);
  const next = state.command ? " Run this:" : ` At least ${state.captures_needed} are needed.`;
  write($("captured"), `${state.captured} captured.${next}`);
  // A first run that fails opens the guide by itself.
  if (!hasChosenTab && state.steps.some((step) => step.status === "fail")) openTab(tabs[1]);
  hasChosenTab ||= state.confidence !== null;
}

function showSimulation() {
  tabs[2].hidden = !("shuffle" in state.buttons);
  $("stand").hidden = !state.camera;
  [["task", state.tasks], ["arm", state.arms]].forEach(([id, names], index) => {
    const select = $(id);
    select.parentElement.hidden = !names.length;
    if (select.dataset.names !== JSON.stringify(names)) {
      select.dataset.names = JSON.stringify(names);
      select.replaceChildren(...names.map((name) => new Option(name)));
    }
    select.disabled = !state.buttons.shuffle;
    if (select !== document.activeElement) select.selectedIndex = state.choice[index];
  });
  if (state.camera && !sliding) [$("yaw").value, $("elevation").value] = state.camera;
}

function openTab(chosen) {
  hasChosenTab = true;
  for (const tab of tabs) {
    tab.ariaSelected = tab === chosen;
    $(tab.getAttribute("aria-controls")).hidden = tab !== chosen;
  }
  document.body.classList.toggle("guided", chosen === tabs[1]);
}

addEventListener("keydown", ({ key }) => key === "Escape" && send("stop"));
// The 3D view passes that key on while it has the focus.
addEventListener("message", ({ source, data }) => source === $("scene").contentWindow && data === "stop" && send("stop"));
// A press that slides off the button before it ends must stop the arm too.
$("stop").onpointerdown = $("stop").onclick = () => send("stop");
// A page that the browser keeps for its Back button must count as gone.
addEventListener("pagehide", () => socket.close());

for (const tab of tabs) tab.onclick = () => openTab(tab);
for (const button of buttons) {
  const { button: name, order = name, ask } = button.dataset;
  // The second click of a double click could land on a button that has only just appeared.
  button.onclick = ({ detail }) => detail < 2 && (!ask || confirm(ask)) && send(order, { plan: state.plan });
}
$("picture").onclick = ({ offsetX, offsetY, target, detail }) => {
  // The image is fitted into its element, and may not fill it.
  const { clientWidth, clientHeight, width, height } = target;
  const scale = Math.min(clientWidth / width, clientHeight / height);
  const at = [
    0.5 + (offsetX - clientWidth / 2) / (scale * width),
    0.5 + (offsetY - clientHeight / 2) / (scale * height),
  ];
  if (detail < 2 && at.every((share) => share >= 0 && share <= 1)) send("click", { at });
};
$("task").onchange = $("arm").onchange = ({ target }) => {
  send("choose", { choice: [$("task").selectedIndex, $("arm").selectedIndex] });
  target.blur();
};
$("yaw").oninput = $("elevation").oninput = () => {
  send("camera", { degrees: [$("yaw").valueAsNumber, $("elevation").valueAsNumber] });
  clearTimeout(sliding);
  sliding = setTimeout(() => (sliding = undefined), RETRY);
};

connect();
