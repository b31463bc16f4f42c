// Puts the server's markup in place, sends forms, and takes keys. It decides nothing, and builds no markup from text.
"use strict";

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
/** A click or a key that was meant for what was there before must not land on a new card. */
const CARD_GRACE_MS = 700;
const MOST_ENTRIES = 1500;

// ---- Notes: errors and warnings, which stay until dismissed, from page to page.

const notes = () => JSON.parse(sessionStorage.getItem("notes") ?? "[]");

function showNotes(list) {
  sessionStorage.setItem("notes", JSON.stringify(list));
  byId("notes").replaceChildren(...list.map((note, place) => {
    const [row, text, dismiss] = ["div", "p", "button"].map((tag) => document.createElement(tag));
    row.className = note.kind;
    row.setAttribute("role", "alert");
    text.textContent = note.text;
    dismiss.textContent = "Dismiss";
    dismiss.onclick = () => showNotes(notes().filter((_, other) => other !== place));
    row.append(text, dismiss);
    return row;
  }));
}

const note = (kind, text) => showNotes([...notes().filter((old) => old.text !== text), { kind, text }]);

/** Resolves to null once the failure has been shown. */
async function ask(address, read, options) {
  try {
    const response = await fetch(address, options);
    const kind = response.headers.get("content-type") ?? "";
    if (kind.startsWith("text/plain")) throw new Error(await response.text());
    const answer = await response[read]();
    if (answer.error) throw new Error([answer.error.message, answer.error.hint].filter(Boolean).join("\n"));
    return answer;
  } catch (error) {
    note("failure", error instanceof TypeError ? "reprove does not answer. If it was closed, run `reprove app` again." : error.message);
    return null;
  }
}

// ---- Parts of a page.

function parse(markup) {
  const template = document.createElement("template");
  template.innerHTML = markup;
  return template.content;
}

/** What the server sent for each element, which tells whether it has changed. */
const sources = new WeakMap();

/** Leaves unchanged children where they are, with their focus, selection and typed text. */
function reconcile(parent, markup) {
  const [before, fresh] = [[...parent.children], [...parse(markup).children]];
  const wanted = new Set(fresh.map((child) => child.outerHTML));
  for (const child of before) if (!wanted.has(sources.get(child))) child.remove();
  fresh.forEach((child, place) => {
    if (sources.get(parent.children[place]) === child.outerHTML) return;
    sources.set(child, child.outerHTML);
    parent.insertBefore(child, parent.children[place] ?? null);
  });
  while (parent.children.length > fresh.length) parent.lastElementChild.remove();
  const hasMoved = before.length !== fresh.length || before.some((child, place) => child !== parent.children[place]);
  if (parent.id === "cards" && hasMoved) holdCards();
}

let holding;
/** When one card comes or goes, the others move too. */
function holdCards() {
  const hold = (isHeld) => all("#cards button").forEach((button) => (button.disabled = isHeld));
  hold(true);
  clearTimeout(holding);
  holding = setTimeout(hold, CARD_GRACE_MS, false);
}

/** Replaces an element with what the server has at `address`. */
async function load(element, address) {
  const markup = await ask(address, "text");
  if (markup === null || !element.isConnected) return;
  const [part, focused] = [parse(markup), document.activeElement];
  const first = part.querySelector("a[href], button");
  element.replaceWith(part);
  if (focused === element) first?.focus({ preventScroll: true });
  else if (!focused.isConnected && focused.id) byId(focused.id)?.focus();
}

/** Fills an element, unless a later request for it has been made meanwhile. */
async function fill(element, address) {
  element.dataset.wanted = address;
  element.setAttribute("aria-busy", "true");
  const markup = await ask(address, "text");
  if (element.dataset.wanted !== address) return;
  element.removeAttribute("aria-busy");
  if (markup === null) return;
  element.replaceChildren(parse(markup));
  element.scrollTop = 0;
}

const only = (address, part) => `${address}&only=${part}`;

// ---- Live updates.

const scroller = byId("scroller");
let follows = true;
if (scroller) {
  let top = 0;
  scroller.addEventListener("scroll", () => {
    const isAtEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;
    follows = isAtEnd || (follows && scroller.scrollTop >= top);
    top = scroller.scrollTop;
  });
  const keepUp = new ResizeObserver(() => follows && (scroller.scrollTop = scroller.scrollHeight));
  [scroller, scroller.firstElementChild].forEach((element) => keepUp.observe(element));
}

async function follow(element) {
  for (let next = element.dataset.news; ; ) {
    await new Promise((wake) => setTimeout(wake, document.hidden ? 2000 : +element.dataset.every));
    const isLong = element.contains(scroller) && follows && byId("log").childElementCount > MOST_ENTRIES;
    const news = await ask(isLong ? `${next}&afresh=1` : next, "json");
    if (!news) {
      await new Promise((wake) => setTimeout(wake, 5000));
      continue;
    }
    next = news.next;
    for (const [id, markup] of Object.entries(news.append)) byId(id).append(parse(markup));
    for (const [id, markup] of Object.entries(news.replace)) reconcile(byId(id), markup);
  }
}

// ---- Forms.

const draft = (field) => `draft ${location.pathname} ${field.form.getAttribute("action")} ${field.id}`;

async function send(form) {
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  const typed = all("[data-keep]", form).map((field) => [field, field.value]);
  // A form sends each line break as CR LF.
  const fields = [...new FormData(form)].map(([name, value]) => [name, value.replaceAll("\r\n", "\n")]);
  const done = await ask(form.getAttribute("action"), "json", { method: "POST", body: new URLSearchParams(fields) });
  form.removeAttribute("aria-busy");
  form.classList.toggle("saved", !!done);
  if (!done) return all("[data-auto] [type=checkbox]").filter((box) => box.form === form).forEach((box) => (box.checked = !box.checked));
  for (const [field, sent] of typed) {
    // What was typed while the message was on its way stays.
    field.value = field.value.startsWith(sent) ? field.value.slice(sent.length) : field.value;
    sessionStorage.setItem(draft(field), field.value);
  }
  done.warnings.forEach((warning) => note("warning", warning));
  if (form.hasAttribute("data-again")) again(form);
  if (form.closest(".card")) byId("message")?.focus();
  if (done.go) location.assign(done.go);
}

function again(inside) {
  const part = inside.closest("[data-part]");
  load(part, part.dataset.part);
}

let searching;
function search(form) {
  clearTimeout(searching);
  searching = setTimeout(() => fill(byId("list"), `${form.dataset.finds}&${new URLSearchParams(new FormData(form))}`), 120);
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" && !form.dataset.finds) return;
  event.preventDefault();
  if (form.dataset.finds) byId("list").querySelector("a")?.click();
  else send(form);
});

addEventListener("input", ({ target }) => {
  if (target.hasAttribute("data-keep")) sessionStorage.setItem(draft(target), target.value);
  if (target.form?.dataset.finds) search(target.form);
  if (target.id === "url") byId("own").checked = true;
  target.form?.classList.remove("saved");
});

addEventListener("change", ({ target }) => target.form?.hasAttribute("data-auto") && send(target.form));

// ---- Links and buttons.

function showBeside(row) {
  const at = new Set(row.dataset.at.split(" ").filter(Boolean));
  const rows = all(".sides .row");
  rows.forEach((other) => other.classList.toggle("chosen", other === row || other.dataset.at.split(" ").some((one) => at.has(one))));
  all(".sides .chosen").find((other) => other.parentElement !== row.parentElement)?.scrollIntoView({ block: "nearest" });
}

const CLICKS = {
  "a[data-drawer]": (link) => {
    byId("drawn").replaceChildren();
    if (!byId("drawer").open) byId("drawer").showModal();
    fill(byId("drawn"), only(link.href, "main"));
  },
  "a[data-swap]": (link) => {
    history.pushState(null, "", link.href);
    all("#list a").forEach((other) => other.toggleAttribute("aria-current", other.href === link.href));
    fill(byId("pane"), only(link.href, "pane"));
  },
  "[data-more]": (button) => load(button, button.dataset.more),
  "button[data-again]": again,
  "[data-show]": (button) => byId(button.dataset.show).showModal(),
  // The desktop window catches this address, and answers by calling `picked`.
  "[data-pick]": (button) => location.assign(`pick?kind=${button.dataset.pick}&field=${button.dataset.for}`),
  ".sides .row": showBeside,
};

addEventListener("click", (event) => {
  if (event.target instanceof HTMLDialogElement) return event.target.close();
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  for (const [selector, act] of Object.entries(CLICKS)) {
    const element = event.target.closest(selector);
    if (!element) continue;
    event.preventDefault();
    return act(element);
  }
});

addEventListener("popstate", () => {
  if (byId("pane")) location.search ? fill(byId("pane"), only(location.href, "pane")) : location.reload();
});

window.picked = (field, path) => {
  byId(field).value = path;
  byId(field).focus();
};

// ---- Keys. None of them answers a card.

function step(from, by) {
  if (from.matches(".sides .source")) {
    const rows = all(".row", from);
    const row = rows[rows.findLastIndex((one) => one.matches(".chosen")) + by];
    if (row) showBeside(row), row.scrollIntoView({ block: "nearest" });
    return true;
  }
  const list = from.id === "search" ? byId("list") : from.closest(".rows");
  const stops = list ? all("a[href], button", list) : [];
  (stops[stops.indexOf(from) + by] ?? (list?.id === "list" && by < 0 ? byId("search") : null))?.focus();
  return !!list;
}

function press(event) {
  const { target, key } = event;
  const isTyping = target.matches("textarea, input:not([type=radio], [type=checkbox])");
  if (event.isComposing || event.ctrlKey || event.metaKey) {
    if (key === "Enter" && !event.isComposing && target.matches("textarea")) return target.form.requestSubmit(), true;
    return false;
  }
  if (event.altKey) {
    const letter = event.code.replace(/^(Key|Digit)/, "").toLowerCase();
    const focus = { a: ".card, #pending a", t: "#tasks a" }[letter];
    const element = document.querySelector(focus ?? `[data-key="${CSS.escape(letter)}"]`);
    (letter === "a" ? (document.querySelector(".card") ?? element) : element)?.[focus ? "focus" : "click"]();
    return !!element;
  }
  if (key === "Enter" && !event.shiftKey && target.hasAttribute("data-sends")) return target.form.requestSubmit(), true;
  if (key === "ArrowDown" || key === "ArrowUp") return step(target, key === "ArrowDown" ? 1 : -1);
  if (key === "Escape" && isTyping) return target.blur(), true;
  if (isTyping) return false;
  if (key === "?") return byId("keys").showModal(), true;
  if (key === "/") return document.querySelector("[data-search]")?.focus(), true;
  return false;
}

addEventListener("keydown", (event) => press(event) && event.preventDefault());

// ---- The start.

document.documentElement.classList.toggle("desktop", !!window.reproveDesktop);
showNotes(notes());
all("#cards > *, #summary > *, #heading > *, #tasks > *").forEach((child) => sources.set(child, child.outerHTML));
all("[data-keep]").forEach((field) => (field.value ||= sessionStorage.getItem(draft(field)) ?? ""));
all("[data-load]").forEach((element) => load(element, element.dataset.load));
all("[data-news]").forEach(follow);
