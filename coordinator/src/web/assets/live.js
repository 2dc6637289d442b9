// Keeps a page current. Text from the farm only ever becomes text nodes.

const REFRESH_MS = 1000;
// A coordinator that is silent for this long may have hung, and the reader is told.
const SILENCE_MS = 5000;
const GIVE_UP_MS = 30000;

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const visible = async () => {
  while (document.hidden) await pause(250);
};
const localTime = new Intl.DateTimeFormat(undefined, {
  year: "numeric", month: "short", day: "numeric", hour: "numeric", minute: "2-digit", second: "2-digit", timeZoneName: "short",
});

// Fills in what only the browser knows: the time zone, and the farm's address.
function localise(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    time.title = localTime.format(new Date(time.dateTime));
    if ("local" in time.dataset) time.textContent = time.title;
  }
  for (const input of root.querySelectorAll("[data-offset]")) input.value = -new Date().getTimezoneOffset();
  const url = location.origin + new URL(".", location).pathname.slice(0, -1);
  const word = /^[\w:/.%-]+$/.test(url) ? url : `'${url.replaceAll("'", "%27")}'`;
  for (const place of root.querySelectorAll("[data-farm-url]")) place.textContent = word;
}

const keyOf = (node) => node.dataset?.key ?? (node.id || undefined);

// Changes as little as it can, so that focus, selection and scrolling stay. What has `data-own` is
// the script's to fill, and whether details are open is the reader's choice.
function patch(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  if ("own" in shown.dataset && "own" in fresh.dataset) return Object.assign(shown.dataset, fresh.dataset);
  for (const name of shown.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open" && name !== "disabled") shown.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  patchChildren(shown, fresh);
}

// A child keeps its element if the fresh page has one of its kind and key.
function patchChildren(shown, fresh) {
  const kindOf = (node) => `${node.nodeName} ${keyOf(node)}`;
  const spare = new Map();
  for (const node of shown.childNodes) spare.set(kindOf(node), [...(spare.get(kindOf(node)) ?? []), node]);
  const pairs = [...fresh.childNodes].map((node) => [spare.get(kindOf(node))?.shift(), node]);
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
  let next = shown.firstChild;
  for (const [kept, node] of pairs) {
    if (kept) patch(kept, node);
    if (kept && kept === next) next = next.nextSibling;
    else shown.insertBefore(kept ?? node, next);
  }
}

async function refresh() {
  const answer = await fetch(location.href, { headers: { "Trtfarm-Refresh": "1" }, signal: AbortSignal.timeout(GIVE_UP_MS) });
  if (answer.status === 401) return location.reload();
  if (answer.status >= 500) throw new Error(answer.statusText);
  const text = await answer.text();
  // Without its head, whose style is for another nonce.
  const main = new DOMParser().parseFromString(text.slice(text.indexOf("<main")), "text/html").querySelector("main");
  localise(main);
  document.title = main.dataset.title;
  const focused = document.activeElement;
  patch(document.querySelector("main"), main);
  // An element that has changed places has lost the focus.
  if (focused.isConnected && document.activeElement !== focused) focused.focus({ preventScroll: true });
  document.dispatchEvent(new Event("refreshed"));
}

async function keepCurrent() {
  const link = document.querySelector("#link");
  let updated = new Date();
  const warn = () => {
    link.textContent = `The coordinator is not answering. This page is from ${localTime.format(updated)}.`;
  };
  for (let took = 0; ; ) {
    // A page that is slow to make is asked for less often.
    await pause(link.textContent ? REFRESH_MS : Math.min(REFRESH_MS + 5 * took, 15000));
    await visible();
    const started = performance.now();
    const silence = setTimeout(warn, SILENCE_MS);
    try {
      await refresh();
      updated = new Date();
      link.textContent = "";
    } catch {
      warn();
    }
    clearTimeout(silence);
    took = Math.min(performance.now() - started, SILENCE_MS);
  }
}

localise(document);
if ("live" in document.querySelector("main").dataset) keepCurrent();
