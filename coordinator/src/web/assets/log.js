// Follows the end of a job's log.

const MAX_LOG_LINES = 2000;

function markEvidence(log) {
  const numbers = JSON.parse(log.dataset.evidence);
  const anchors = numbers.map((number) => log.querySelector(`[data-number="${number}"]`)).filter(Boolean);
  const unmarked = anchors.map((anchor) => anchor.parentNode).filter((line) => !line.classList.contains("evidence"));
  unmarked.forEach((line) => line.classList.add("evidence"));
  if (unmarked.length) log.scrollTop = unmarked[0].offsetTop - log.clientHeight / 3;
}

function logLine(job, number, text) {
  const anchor = Object.assign(document.createElement("a"), { href: `log?id=${job}&line=${number}#line`, tabIndex: -1, ariaLabel: `Line ${number}` });
  anchor.dataset.number = number;
  const line = document.createElement("span");
  line.append(anchor, text);
  if (text.startsWith("[trtfarm]")) line.className = "own";
  return line;
}

async function followLog(log) {
  const { job } = log.dataset;
  const notice = document.querySelector("#log-notice");
  notice.querySelector("span").textContent = MAX_LOG_LINES.toLocaleString("en");
  let unfinished = "";
  for (let cursor = "", complete = false, count = 0; !complete; ) {
    let page;
    try {
      const answer = await fetch(`v1/jobs/${job}/log?wait=20${cursor && `&cursor=${cursor}`}`, { signal: AbortSignal.timeout(GIVE_UP_MS) });
      if (!answer.ok) throw new Error(answer.statusText);
      page = await answer.json();
    } catch {
      await pause(2000);
      continue;
    }
    ({ cursor, complete } = page);
    const lines = (unfinished + page.text).split("\n");
    // A long log's page can end in the middle of a line.
    unfinished = lines.pop();
    if (complete && unfinished) lines.push(unfinished);
    count += lines.length;

    const isAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    const last = lines.slice(-MAX_LOG_LINES);
    log.append(...last.map((text, index) => logLine(job, count - last.length + index + 1, `${text}\n`)));
    for (let extra = log.childElementCount - MAX_LOG_LINES; extra > 0; extra--) log.firstChild.remove();
    notice.hidden = count <= MAX_LOG_LINES;
    if (isAtEnd) log.scrollTop = log.scrollHeight;
    markEvidence(log);
  }
}

const log = document.querySelector("#log");
if (log) {
  followLog(log);
  document.addEventListener("refreshed", () => markEvidence(log));
}
document.querySelector("#line")?.scrollIntoView({ block: "center" });
