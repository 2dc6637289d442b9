// Buttons: those that call the API, and those that copy a command.

const COPIED_MS = 4000;
// A click that is repeated after a lost reply is the same call.
const pageKey = crypto.getRandomValues(new Uint32Array(4)).join("-");

// The farm answered, and said no.
class Refusal extends Error {}

async function post({ route, body }) {
  const message = document.querySelector("#message")?.value.trim();
  const answer = await fetch(route, {
    method: "POST",
    headers: { "Trtfarm-Protocol": "1", "Idempotency-Key": pageKey },
    body: body && JSON.stringify(message ? { ...body, note: { message } } : body),
    signal: AbortSignal.timeout(GIVE_UP_MS),
  });
  const result = await answer.json();
  if (result.error) throw new Refusal([result.error.message, result.error.hint].filter(Boolean).join(". "));
  return result;
}

async function act(button) {
  const { calls, question, then } = JSON.parse(button.dataset.action);
  if (question && !confirm(question)) return;
  const alert = document.querySelector("#alert");
  const next = then && new URL(then, location);
  alert.hidden = true;
  button.disabled = true;
  try {
    for (const call of calls) {
      const result = await post(call);
      if (call.answer) next.searchParams.set(call.answer, result.id ?? result.request);
    }
    if (next) return location.assign(next);
    await refresh();
  } catch (error) {
    const isRefusal = error instanceof Refusal;
    const text = isRefusal ? error.message : "the coordinator did not answer, so that may or may not have happened.";
    alert.replaceChildren(text[0].toUpperCase() + text.slice(1).replaceAll("`", ""));
    alert.hidden = false;
    // Once the page is current again, it shows what happened.
    if (!isRefusal) document.addEventListener("refreshed", () => (alert.hidden = true), { once: true });
  }
  button.disabled = false;
}

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  // Only HTTPS and localhost have a clipboard. Elsewhere, the command is left selected.
  const isCopied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  button.textContent = isCopied ? "Copied" : "Selected";
  await pause(COPIED_MS);
  button.textContent = "Copy";
}

document.addEventListener("click", ({ target }) => {
  if (target.dataset?.action) act(target);
  else if (target.dataset?.copy !== undefined) copy(target);
});
// The browser's way back may bring a page as it was left, with its button still waiting.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
// Blank fields would only make an address longer.
document.addEventListener("formdata", ({ target, formData }) => {
  if (target.method !== "get") return;
  for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  if (!formData.has("from") && !formData.has("to")) formData.delete("offset");
});
