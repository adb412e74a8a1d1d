// Every value goes into the page as text, never as markup.
export const $ = (id) => document.getElementById(id);

export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) if (value || value === 0) node.setAttribute(name, value);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

// `content` is a text, or a text and its class.
export function cell(tag, content, attributes = {}) {
  const [text, kind] = [content].flat(), isFigure = /^[-+]?[\d,.: e+-]+%?$/.test(text);
  return element(tag, { ...attributes, class: [kind, isFigure && "figure"].filter(Boolean).join(" ") }, String(text));
}

// It keeps the nodes that it can, so that a refresh loses no tap, focus or selection.
export function update(parent, children) {
  children.forEach((child, place) => {
    const old = parent.childNodes[place];
    if (!old) parent.append(child);
    else if (old.isEqualNode(child)) return;
    else if (old.cloneNode().isEqualNode(child.cloneNode())) update(old, [...child.childNodes]);
    else old.replaceWith(child);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

export function fillTable(id, heads, rows, unlisted = 0) {
  const note = (text) => element("tr", {}, cell("td", [text, "none"], { colspan: heads.length }));
  const head = heads.length ? [element("tr", {}, ...heads.map((text) => cell("th", text)))] : [];
  const body = rows.map((row) => element("tr", {}, ...row.map((each, at) => cell("td", each, { "data-label": heads[at] }))));
  update($(id), rows.length ? [...head, ...body, ...(unlisted > 0 ? [note(`and ${unlisted} more`)] : [])] : [note("None")]);
}

export const figures = (pairs) => pairs.map(([name, value]) => element("div", {}, cell("dt", name), cell("dd", value)));

// Of our own sentences, which mark a command with backticks.
export const withCode = (text) => text.split("`").map((part, at) => at % 2 ? element("code", {}, part) : new Text(part));
