// Views describe elements, and `patch` brings the page in line, so focus and scrolling survive each refresh.
// Strings only ever become text nodes or attribute values: nothing is parsed as markup.

const SVG = "http://www.w3.org/2000/svg";
const drawn = new WeakMap();

/** `h("p.note", {title: "…"}, "text")`. An element is reused only under the same tag and `key`. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const hasProperties = rest[0]?.constructor === Object && !rest[0].tag;
  const { key, ...properties } = hasProperties ? rest.shift() : {};
  properties.class = [...classes, properties.class].filter(Boolean).join(" ") || null;
  return { tag, identity: `${selector} ${key ?? ""}`, properties, children: rest };
}

export function patch(parent, children) {
  const wanted = flattened(children, []);
  // Mostly the same things stand in the same order, and then nothing needs to be looked up or moved.
  let [next, done] = [parent.firstChild, 0];
  for (; next && done < wanted.length && identityOf(drawn.get(next)) === identityOf(wanted[done]); done++) {
    next = update(next, wanted[done], parent).nextSibling;
  }
  if (next) rearrange(parent, next, wanted.slice(done));
  else for (; done < wanted.length; done++) parent.appendChild(update(null, wanted[done], parent));
}

const identityOf = (child) => child?.identity ?? "text";

/** Several times as fast as `flat(Infinity)`. */
function flattened(children, into) {
  for (const child of children) {
    if (Array.isArray(child)) flattened(child, into);
    else if (child || child === 0) into.push(child);
  }
  return into;
}

/** Of the nodes from `first` on. */
function rearrange(parent, first, wanted) {
  const [old, settled] = [[], first.previousSibling];
  for (let node = first; node; node = node.nextSibling) old.push(node);
  const spare = Map.groupBy(old, (node) => identityOf(drawn.get(node)));
  const nodes = wanted.map((child) => update(spare.get(identityOf(child))?.shift(), child, parent));
  for (const node of [...spare.values()].flat()) node.remove();
  let next = settled ? settled.nextSibling : parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(node, child, parent) {
  if (!child.tag) {
    node ??= document.createTextNode("");
    if (node.data !== String(child)) node.data = child;
    return node;
  }
  const isDrawing = child.tag === "svg" || parent.namespaceURI === SVG;
  node ??= isDrawing ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
  const before = drawn.get(node);
  if (before === child) return node;
  drawn.set(node, child);
  patch(node, child.children);
  for (const name in { ...before?.properties, ...child.properties }) {
    const value = child.properties[name];
    if (name === "mounted") {
      if (!before) queueMicrotask(() => value(node));
    } else if (name === "value") {
      if (node.value !== value) node.value = value;
    } else if (name.startsWith("on")) {
      node[name] = value ?? null;
    } else if (value !== before?.properties[name]) {
      if (value === undefined || value === null || value === false) node.removeAttribute(name);
      else node.setAttribute(name, value);
    }
  }
  return node;
}
