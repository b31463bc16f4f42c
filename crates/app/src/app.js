// Puts the server's markup in place, sends forms, and takes keys. It decides nothing, and builds no markup from text.
"use strict";

const byId = (id) => document.getElementById(id);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
/** A click or a key that was meant for what was there before must not land on a new card. */
const CARD_GRACE_MS = 700;
const MOST_ENTRIES = 1500;
const HURRIED_MS = 200;
const TYPING_MS = 120;

// ---- Notes: warnings and errors, from page to page. An error goes once what caused it has succeeded.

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

const note = (kind, text, cause) => showNotes([...notes().filter((old) => old.text !== text), { kind, text, cause }]);

/** An action or a page, whatever it is for. Each setting is a cause of its own. */
function causeOf(address) {
  const { pathname, searchParams } = new URL(address, location);
  return `${pathname} ${searchParams.get("name") ?? ""}`;
}

function putRight(...causes) {
  const rest = notes().filter((old) => !causes.includes(old.cause));
  if (rest.length < notes().length) showNotes(rest);
}

/** Resolves to null once the failure has been shown. */
async function ask(address, read, options) {
  const cause = causeOf(address);
  try {
    const response = await fetch(address, options);
    const kind = response.headers.get("content-type") ?? "";
    if (kind.startsWith("text/plain")) throw new Error(await response.text());
    const answer = await response[read]();
    if (answer.error) throw new Error([answer.error.message, answer.error.hint].filter(Boolean).join("\n"));
    putRight(cause, "silence");
    return answer;
  } catch (error) {
    if (isLeaving) return null;
    if (error instanceof TypeError) {
      note("failure", "reprove does not answer. If it was closed, run `reprove app` again.", "silence");
    } else {
      if (options) putRight(cause);
      note("failure", error.message, cause);
    }
    return null;
  }
}

/** Leaving a page breaks off its requests, which is no failure. */
let isLeaving = false;
addEventListener("pagehide", () => (isLeaving = true));
addEventListener("pageshow", () => (isLeaving = false));

// ---- Drafts: what was typed in any form and not sent comes back with that form. A key never does.

const draftOf = (form) => `draft ${new URL(".", location).pathname} ${form.getAttribute("action") ?? form.dataset.finds}`;
const isBox = (field) => field.type === "checkbox" || field.type === "radio";
const nameOf = (field) => (field.type === "radio" ? `${field.name}=${field.value}` : field.name);
const valueOf = (field) => (isBox(field) ? field.checked : field.value);

function usualOf(field) {
  if (field.options) return ([...field.options].find((option) => option.defaultSelected) ?? field.options[0]).value;
  return isBox(field) ? field.defaultChecked : field.defaultValue;
}

const fieldsOf = (form) => all("textarea, select, input:not([type=password], [data-auto] [type=checkbox])", form);

function keep(form) {
  const changed = fieldsOf(form).filter((field) => valueOf(field) !== usualOf(field));
  form.classList.toggle("unsaved", changed.length > 0);
  if (!changed.length) return sessionStorage.removeItem(draftOf(form));
  // An edit belongs to the text that it began with, and not to what the file holds later.
  const kept = [...changed, ...all("[name=was]", form)].map((field) => [nameOf(field), valueOf(field)]);
  try {
    sessionStorage.setItem(draftOf(form), JSON.stringify(Object.fromEntries(kept)));
  } catch {
    if (!form.dataset.tooLong) note("warning", "This text is too long to keep if you leave the page.");
    form.dataset.tooLong = "true";
  }
}

function restore(form) {
  const draft = JSON.parse(sessionStorage.getItem(draftOf(form)) ?? "{}");
  delete draft[form.dataset.given];
  for (const field of fieldsOf(form).filter((field) => nameOf(field) in draft)) {
    field[isBox(field) ? "checked" : "value"] = draft[nameOf(field)];
  }
  keep(form);
}

/** For markup that has just been put in the page. */
function wake(element) {
  const within = (selector) => [element, ...all(selector, element)].filter((one) => one.matches(selector));
  within("form").forEach(restore);
  within("#editor").forEach(number);
  within(".original .row:is(.differs, .weak)").slice(0, 1).forEach(reveal);
  within("[data-live]").forEach(renew);
}

// ---- The editor.

function number(editor) {
  const numbers = byId("numbers");
  numbers.textContent = editor.value.split("\n").map((_, place) => place + +numbers.dataset.first).join("\n");
  editor.onscroll = () => (numbers.scrollTop = editor.scrollTop);
}

function revert(button) {
  sessionStorage.removeItem(draftOf(button.form));
  sources.delete(button.form);
  putRight(causeOf(button.form.getAttribute("action")));
  refresh();
}

// ---- Parts of a page.

function parse(markup) {
  const template = document.createElement("template");
  template.innerHTML = markup;
  return template.content;
}

/** What the server sent for each element, which tells whether it has changed. */
const sources = new WeakMap();

const sourceOf = (element) => element.dataset.same ?? element.outerHTML;

/** Leaves unchanged children where they are, with their focus, selection and typed text. */
function reconcile(parent, markup) {
  const [before, fresh] = [[...parent.children], [...parse(markup).children]];
  const focused = document.activeElement;
  const given = fresh.map(sourceOf);
  const wanted = new Set(given);
  for (const child of before) if (!wanted.has(sources.get(child))) child.remove();
  fresh.forEach((child, place) => {
    if (sources.get(parent.children[place]) === given[place]) return;
    sources.set(child, given[place]);
    parent.insertBefore(child, parent.children[place] ?? null);
    wake(child);
  });
  while (parent.children.length > fresh.length) parent.lastElementChild.remove();
  if (!focused.isConnected && focused.id) byId(focused.id)?.focus();
  const hasMoved = before.length !== fresh.length || before.some((child, place) => child !== parent.children[place]);
  if (parent.id === "cards" && hasMoved) holdCards();
}

/** Reads a live part again. Only the answer to the latest asking counts. */
async function renew(element) {
  const asking = (element.asking = {});
  const markup = await ask(element.dataset.live, "text");
  if (markup !== null && element.asking === asking) reconcile(element, markup);
}

const refresh = () => all("[data-live]").forEach(renew);

// Files may have been edited or checked in another window.
addEventListener("blur", () => addEventListener("focus", refresh, { once: true }));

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
  const children = [...part.children];
  element.replaceWith(part);
  children.forEach(wake);
  if (focused === element) first?.focus({ preventScroll: true });
  else if (!focused.isConnected && focused.id) byId(focused.id)?.focus();
}

/** Fills an element, unless a later request for it has been made meanwhile. Resolves to whether it did. */
async function fill(element, address) {
  const asking = (element.asking = {});
  element.setAttribute("aria-busy", "true");
  const markup = await ask(address, "text");
  if (element.asking !== asking) return false;
  element.removeAttribute("aria-busy");
  if (markup === null) return false;
  element.replaceChildren(parse(markup));
  element.scrollTop = 0;
  wake(element);
  return true;
}

const only = (address, part) => `${address}&only=${part}`;

// ---- The target browser.

async function show(address) {
  byId("pane").dataset.shows = address;
  if (!(await fill(byId("pane"), only(address, "pane")))) return;
  all(".sides .chosen").forEach(reveal);
}

/** Scrolls a row's own listing, and nothing around it. */
function reveal(row) {
  const side = row.parentElement;
  side.scrollTop += row.getBoundingClientRect().top - side.getBoundingClientRect().top - side.clientHeight / 3;
}

let searching;
let searched = {};
/** Resolves once the list is that of what the form holds now, to whether it still is. */
function search(form, isDue = false) {
  clearTimeout(searching);
  const address = `${form.dataset.finds}&${new URLSearchParams(new FormData(form))}`;
  if (isDue || address !== searched.address) searched = { address, done: fill(byId("list"), address) };
  return searched.done;
}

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
  for (let next = element.dataset.news, hurry = false; ; ) {
    await new Promise((askNow) => {
      element.askNow = askNow;
      setTimeout(askNow, document.hidden ? 2000 : hurry ? HURRIED_MS : +element.dataset.every);
    });
    const isLong = element.contains(scroller) && follows && byId("log").childElementCount > MOST_ENTRIES;
    const news = await ask(isLong ? `${next}&afresh=1` : next, "json");
    if (!news) {
      await new Promise((wake) => setTimeout(wake, 5000));
      continue;
    }
    ({ next, hurry } = news);
    for (const [id, markup] of Object.entries(news.append)) byId(id).append(parse(markup));
    for (const [id, markup] of Object.entries(news.replace)) reconcile(byId(id), markup);
    if (news.refresh) refresh();
  }
}

// ---- Forms.

/** Each form that is on its way. No link is followed until they have arrived. */
const sending = new Map();

function send(form) {
  // A field that saves itself may change again meanwhile. Any other form was only sent twice.
  if (sending.has(form) && !form.hasAttribute("data-auto")) return;
  const sent = Promise.resolve(sending.get(form)).then(() => post(form));
  sending.set(form, sent);
  sent.finally(() => sending.get(form) === sent && sending.delete(form));
}

async function post(form) {
  form.setAttribute("aria-busy", "true");
  const typed = fieldsOf(form).map((field) => [field, valueOf(field)]);
  // A form sends each line break as CR LF.
  const fields = [...new FormData(form)].map(([name, value]) => [name, value.replaceAll("\r\n", "\n")]);
  const done = await ask(form.getAttribute("action"), "json", { method: "POST", body: new URLSearchParams(fields) });
  form.removeAttribute("aria-busy");
  form.classList.toggle("saved", !!done);
  if (!done) return all("[data-auto] [type=checkbox]").filter((box) => box.form === form).forEach((box) => (box.checked = !box.checked));
  typed.forEach(([field, sent]) => settle(field, sent));
  if (done.stamp) {
    form.elements.was.value = done.stamp;
    sources.set(form, done.stamp);
  }
  keep(form);
  done.warnings.forEach((warning) => note("warning", warning));
  if (form.hasAttribute("data-again")) again(form);
  if (form.hasAttribute("data-refresh")) document.querySelector("nav").askNow();
  if (form.dataset.refresh === "") refresh();
  if (form.hasAttribute("data-renames")) {
    show(byId("pane").dataset.shows);
    search(byId("search").form, true);
  }
  if (form.closest(".card")) byId("message")?.focus();
  if (done.go) location.assign(done.go);
}

/** What a field sent is no draft any more. What was typed in it meanwhile stays one. */
function settle(field, sent) {
  const now = valueOf(field);
  if (field.hasAttribute("data-clears")) {
    field.value = now.startsWith(sent) ? now.slice(sent.length) : now;
  } else if (field.options) {
    [...field.options].forEach((option) => (option.defaultSelected = option.value === sent));
    field.value = now;
  } else {
    field[isBox(field) ? "defaultChecked" : "defaultValue"] = sent;
  }
}

function again(inside) {
  const part = inside.closest("[data-part]");
  load(part, part.dataset.part);
}

addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post" && !form.dataset.finds) return sessionStorage.removeItem(draftOf(form));
  event.preventDefault();
  if (!form.dataset.finds) send(form);
  else if (await search(form)) byId("list").querySelector("a")?.click();
});

addEventListener("input", ({ target }) => {
  if (target.id === "url") byId("own").checked = true;
  if (target.id === "editor") number(target);
  if (!target.form) return;
  target.form.classList.remove("saved");
  keep(target.form);
  if (target.form.dataset.finds) {
    clearTimeout(searching);
    searching = setTimeout(search, TYPING_MS, target.form);
  }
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
    show(link.href);
  },
  "[data-more]": (button) => load(button, button.dataset.more),
  "button[data-again]": again,
  "[data-show]": (button) => byId(button.dataset.show).showModal(),
  // The desktop window catches this address, and answers by calling `picked`.
  "[data-pick]": (button) => location.assign(`pick?kind=${button.dataset.pick}&field=${button.dataset.for}`),
  ".sides .row": showBeside,
  "[data-revert]": revert,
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
  const row = getSelection().isCollapsed ? event.target.closest(".listed tr") : null;
  const link = event.target.closest("a[href]") ?? row?.querySelector("a.whole-row[href]");
  if (link && (sending.size || !link.contains(event.target))) {
    event.preventDefault();
    Promise.all(sending.values()).then(() => location.assign(link.getAttribute("href")));
  }
});

addEventListener("popstate", () => {
  if (byId("pane")) show(location.search ? location.href : firstShown);
});

window.picked = (field, path) => {
  byId(field).value = path;
  keep(byId(field).form);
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
  if (from.id === "search") {
    if (by > 0) search(from.form).then((isCurrent) => isCurrent && byId("list").querySelector("a")?.focus());
    return true;
  }
  const list = from.closest(".rows");
  const stops = list ? all("a[href], button, summary", list).filter((stop) => stop.checkVisibility?.() ?? true) : [];
  (stops[stops.indexOf(from) + by] ?? (list?.id === "list" && by < 0 ? byId("search") : null))?.focus();
  return !!list;
}

function press(event) {
  const { target, key } = event;
  const isTyping = target.matches("textarea, select, input:not([type=radio], [type=checkbox])");
  if (event.isComposing || event.ctrlKey || event.metaKey) {
    if (key === "Enter" && !event.isComposing && target.matches("textarea")) return target.form.requestSubmit(), true;
    if (key === "s" && byId("editor")) return byId("editor").form.requestSubmit(), true;
    return false;
  }
  if (event.altKey) {
    const letter = event.code.replace(/^(Key|Digit)/, "").toLowerCase();
    const focus = { a: ".card, #pending :is(a, button)", t: "#tasks a" }[letter];
    const element = document.querySelector(focus ?? `[data-key="${CSS.escape(letter)}"]`);
    // Leaving a field saves it, and a key does not leave it as a click does.
    if (element) target.blur();
    (letter === "a" ? (document.querySelector(".card") ?? element) : element)?.[focus ? "focus" : "click"]();
    return !!element;
  }
  if (key === "Enter" && !event.shiftKey && target.hasAttribute("data-sends")) return target.form.requestSubmit(), true;
  if (key === "Tab" && !event.shiftKey && target.id === "editor") return document.execCommand("insertText", false, "    "), true;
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
all("#cards > *, #summary > *, #heading > *, #tasks > *, #pending > *, #job > *").forEach((child) => sources.set(child, sourceOf(child)));
wake(document.body);
const firstShown = byId("pane")?.dataset.shows;
if (firstShown) {
  show(firstShown);
  search(byId("search").form);
}
all("[data-load]").forEach((element) => load(element, element.dataset.load));
all("[data-news]").forEach(follow);
