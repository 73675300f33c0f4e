// Drawing the page anew after each choice, and the keyboard.

function choose(changes) {
  const moved = changes.view && changes.view !== state.view;
  Object.assign(state, changes);
  settle();
  render();
  writeAddress();
  if (moved) document.querySelector("main").scrollTo(0, 0);
}

function render() {
  const [view, focused] = [VIEWS[state.view], document.activeElement];
  const among = [".picker", "#choices"].find((grid) => focused?.closest(grid)); // one stop for Tab each
  document.documentElement.dataset.theme = state.theme;
  readColours();
  showTip();
  byId("theme").textContent = state.theme === "dark" ? "Light" : "Dark";
  byId("views").replaceChildren(...Object.entries(VIEWS).map(([id, { name }], index) =>
    html("button", {
      id: `view-${id}`, role: "tab", "aria-selected": id === state.view, title: `Key ${index + 1}`,
      onclick: () => choose({ view: id }),
    }, name)));
  byId("controls").replaceChildren(...drawControls(view.controls));
  byId("guide").textContent = view.guide();
  byId("choices").replaceChildren(...(view.choices?.() ?? []));
  measureRoom();
  byId("figure").replaceChildren(fitted(view.draw()));
  const [choices, pressed] = [byId("choices"), byId("choices").querySelector("[aria-pressed=true]")];
  if (pressed) choices.scrollTop = clamp(choices.scrollTop, pressed.offsetTop + 24 - choices.clientHeight, pressed.offsetTop - 2);
  const again = among ? document.querySelector(`${among} [aria-pressed=true]`) : focused?.id && byId(focused.id);
  if (again) again.focus({ preventScroll: true });
}

const after = (options, value) => options[(options.indexOf(value) + 1) % options.length];
const changeTheme = () => choose({ theme: after(["light", "dark"], state.theme) });

/** The figure scrolls by itself only while it has the focus, which is usually on a control. */
function scrollFigure(screens) {
  const main = document.querySelector("main");
  (main.scrollHeight > main.clientHeight ? main : window).scrollBy(0, screens * Math.min(main.clientHeight, innerHeight));
}

const showsHead = () => !["positions", "predictions", "ranking"].includes(state.view);

function stepLayer(by) {
  if (!showsHead()) return scrollFigure(by / 8);
  const { layers } = currentKind();
  choose({ layer: layers[clamp(layers.indexOf(currentLayer()) + by, 0, layers.length - 1)].number });
}

function stepHead(by) {
  if (!showsHead()) return document.querySelector("main").scrollBy(by * 80, 0);
  const count = currentLayer().heads.length; // the mean stands after the last head
  const place = clamp((state.head === MEAN ? count : state.head) + by, 0, count);
  choose({ head: place === count && state.view !== "steps" ? MEAN : place });
}

function stepToken(name, side, by) {
  const items = itemsOf(side);
  if (state.view === "steps" || !items.length) return choose({ [name]: Math.max(0, state[name] + by) });
  choose({ [name]: items[clamp(itemWith(items, state[name]) + by, 0, items.length - 1)].tokens[0] });
}

const KEYS = {
  ArrowUp: (shift) => (shift ? stepToken("query", "queries", -1) : stepLayer(-1)),
  ArrowDown: (shift) => (shift ? stepToken("query", "queries", 1) : stepLayer(1)),
  ArrowLeft: (shift) => (shift ? stepToken("key", "keys", -1) : stepHead(-1)),
  ArrowRight: (shift) => (shift ? stepToken("key", "keys", 1) : stepHead(1)),
  PageUp: () => scrollFigure(-0.85),
  PageDown: () => scrollFigure(0.85),
  Escape: () => choose({ query: NONE, key: NONE }),
  a: () =>
    choose(state.view === "positions"
      ? { stack: after(Object.keys(DATA.positions), state.stack) }
      : { kind: after(DATA.kinds.map(({ name }) => name), state.kind) }),
  f: () => choose({ filter: after(Object.keys(filters()), state.filter) }),
  w: () => byId("words")?.click(),
  c: () => byId("plain")?.click(),
  z: () => (byId("zoom") ?? byId("columns"))?.click(),
  t: changeTheme,
  s: () => save("svg"),
  p: () => save("png"),
  "?": () => byId("keys").showModal(),
  ...Object.fromEntries(Object.keys(VIEWS).map((view, index) => [index + 1, () => choose({ view })])),
};

addEventListener("keydown", (event) => {
  const action = KEYS[event.key.length === 1 ? event.key.toLowerCase() : event.key];
  const taken = event.ctrlKey || event.metaKey || event.altKey || byId("keys").open;
  if (!action || taken || event.target.matches("select")) return;
  event.preventDefault();
  action(event.shiftKey);
  const moves = event.key.startsWith("Arrow") && (event.shiftKey || state.view === "model");
  if (moves) document.querySelector("[data-chosen]")?.scrollIntoView({ block: "nearest" });
});
addEventListener("resize", render);
addEventListener("hashchange", () => {
  readAddress();
  choose({});
});

byId("theme").onclick = changeTheme;
byId("save-svg").onclick = KEYS.s;
byId("save-png").onclick = KEYS.p;
byId("show-keys").onclick = KEYS["?"];
for (const [id, text] of Object.entries(DATA.heading)) Object.assign(byId(id), { textContent: text, title: text });
document.title = `Attention: ${DATA.heading.text.slice(0, 60)}`;
readAddress();
settle();
render();
