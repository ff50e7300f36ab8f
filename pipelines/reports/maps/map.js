// Switches the map's layers, and finds a place. Without it, the map shows its first layer.
async function fetchFragment(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`${url} returned the status ${response.status}`);
  const template = document.createElement("template");
  template.innerHTML = await response.text();
  return template.content;
}

function normaliseName(text) {
  const toPlainLetter = letter => ({ ł: "l", ø: "o", đ: "d" })[letter];
  return text.toLowerCase().normalize("NFD").replace(/\p{M}/gu, "").replace(/[łøđ]/g, toPlainLetter).trim();
}

function enableMap(map) {
  const viewSelect = map.querySelector(".map-view");
  const daySelect = map.querySelector(".map-day");
  const searchInput = map.querySelector(".map-search");
  const result = map.querySelector(".map-result");
  const highlight = map.querySelector(".map-highlight");
  const placeList = map.querySelector("datalist");
  const fragmentsByUrl = new Map([...map.querySelectorAll("template")].map(item => [item.dataset.url, item.content]));
  let tappedIndex = -1;
  let updateCount = 0;

  function loadFragment(url) {
    if (!fragmentsByUrl.has(url)) {
      const request = fetchFragment(url);
      fragmentsByUrl.set(url, request);
      request.catch(() => fragmentsByUrl.delete(url));
    }
    return fragmentsByUrl.get(url);
  }

  function showLayer(view) {
    for (const element of view.querySelectorAll(`[data-day="${daySelect.value}"] [data-slot]`)) {
      map.querySelector(`[data-slot="${element.dataset.slot}"]`).replaceWith(element.cloneNode(true));
    }
  }

  function findPlaceIndex() {
    const query = normaliseName(searchInput.value);
    const names = [...placeList.options].map(place => normaliseName(place.value));
    return names.includes(query) ? names.indexOf(query) : names.findIndex(name => query && name.includes(query));
  }

  function showPlace(view) {
    const index = tappedIndex >= 0 ? tappedIndex : findPlaceIndex();
    const place = placeList.options[index];
    result.replaceChildren(searchInput.value.trim() && !place ? result.dataset.noMatch : "");
    if (!place) return;
    if (tappedIndex >= 0) searchInput.value = place.value;
    highlight.setAttribute("cx", place.dataset.x);
    highlight.setAttribute("cy", place.dataset.y);
    highlight.removeAttribute("hidden");
    result.appendChild(document.createElement("b")).textContent = place.value;
    for (const day of daySelect.options) {
      const { values } = view.querySelector(`[data-day="${day.value}"]`).dataset;
      if (!values) continue;
      result.append(" ");
      result.appendChild(document.createElement("span")).textContent = `${day.text}: ${values.split("|")[index]}`;
    }
  }

  async function updateMap() {
    const updateNumber = ++updateCount;
    const urls = [viewSelect.selectedOptions[0].dataset.src, placeList.dataset.src];
    const [view, places] = await Promise.all(urls.map(loadFragment)).catch(() => []);
    if (updateNumber !== updateCount) return;
    if (!view) return result.replaceChildren(result.dataset.error);
    if (!placeList.options.length) placeList.append(places);
    showLayer(view);
    showPlace(view);
  }

  viewSelect.addEventListener("change", updateMap);
  daySelect.addEventListener("change", updateMap);
  searchInput.addEventListener("focus", updateMap, { once: true });
  searchInput.addEventListener("input", () => {
    tappedIndex = -1;
    highlight.setAttribute("hidden", "");
    updateMap();
  });
  map.querySelector(".map-image").addEventListener("click", event => {
    if (event.target.dataset.place === undefined) return;
    tappedIndex = Number(event.target.dataset.place);
    updateMap();
  });
  map.querySelector(".map-controls").hidden = false;
}

// The console does not delay a page for a map that is not drawn yet. Its link leads to the page that waits for it.
async function loadPendingMap(placeholder) {
  const page = await fetchFragment(placeholder.querySelector("a").href);
  const map = page.querySelector(".map");
  if (!map) return placeholder.replaceChildren("There is no map.");
  placeholder.replaceWith(map);
  enableMap(map);
}

document.querySelectorAll(".map").forEach(enableMap);
document.querySelectorAll(".map-pending").forEach(loadPendingMap);
