// Optional enhancements: chart readouts, notice of new guidance, and a guard for unsaved text. Forms need no script.
const POLL_INTERVAL_MS = 60_000;

function enableReadout(plot) {
  const readouts = plot.dataset.readouts.split("|");
  const lastIndex = readouts.length - 1;
  const cursor = plot.querySelector(".cursor");
  const output = plot.nextElementSibling;
  let currentIndex = Math.round((plot.dataset.start / 100) * readouts.length);

  function showHour(index) {
    currentIndex = Math.min(Math.max(index, 0), lastIndex);
    const position = `${(100 * (currentIndex + 0.5)) / readouts.length}%`;
    cursor.setAttribute("x1", position);
    cursor.setAttribute("x2", position);
    output.textContent = readouts[currentIndex];
    plot.ariaValueNow = currentIndex;
    plot.ariaValueText = readouts[currentIndex];
  }

  function handlePointer(event) {
    const bounds = plot.getBoundingClientRect();
    showHour(Math.floor(((event.clientX - bounds.left) / bounds.width) * readouts.length));
  }

  Object.assign(plot, { role: "slider", tabIndex: 0, ariaLabel: plot.dataset.name, ariaValueMin: 0, ariaValueMax: lastIndex });
  plot.addEventListener("pointermove", handlePointer);
  plot.addEventListener("pointerdown", handlePointer);
  plot.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1, PageUp: 24, PageDown: -24, Home: -Infinity, End: Infinity }[event.key];
    if (step) {
      event.preventDefault();
      showHour(currentIndex + step);
    }
  });
  showHour(currentIndex);
}

async function checkForChanges(banner) {
  let message = "The service does not answer, so this page may be out of date.";
  try {
    const response = await fetch(banner.dataset.source);
    if (response.ok) message = (await response.json()).message;
    if (response.status === 401) message = "Your session has ended. Copy any unsaved text, and reload to sign in.";
  } catch {
    // The first message applies.
  }
  if (message !== banner.textContent) {
    banner.textContent = message;
    banner.className = message ? "notice information" : "";
  }
}

function guardUnsavedText(form) {
  let isSubmitted = false;
  form.addEventListener("submit", () => (isSubmitted = true));
  addEventListener("beforeunload", (event) => {
    const isEdited = [...form.querySelectorAll("textarea")].some((field) => field.value !== field.defaultValue);
    if (isEdited && !isSubmitted) event.preventDefault();
  });
}

document.querySelectorAll(".plot").forEach(enableReadout);
document.querySelectorAll("form#discussion").forEach(guardUnsavedText);
const liveBanner = document.getElementById("live");
if (liveBanner) {
  setInterval(() => checkForChanges(liveBanner), POLL_INTERVAL_MS);
  document.addEventListener("visibilitychange", () => document.hidden || checkForChanges(liveBanner));
}
