// Builds elements. A string child always becomes a text node, so nothing from a document is parsed as markup.

function filled(element, { style, on, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value != null) element.setAttribute(name, value);
  }
  for (const [event, listener] of Object.entries(on ?? {})) element.addEventListener(event, listener);
  Object.assign(element.style, style);
  for (const child of children.flat(2)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function largest(numbers) {
  return numbers.reduce((most, number) => Math.max(most, number ?? 0), 0);
}
