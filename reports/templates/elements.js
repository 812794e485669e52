// The page's scripts are joined into one, with this first. The page reads well without them.
"use strict";

function element(tag, text, attributes = {}, space = "http://www.w3.org/1999/xhtml") {
  const made = document.createElementNS(space, tag);
  made.textContent = text;
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function asButton(cell, onClick) {
  cell.replaceChildren(element("button", cell.textContent, { type: "button" }));
  cell.addEventListener("click", onClick);
}

const dataOf = (figure) => JSON.parse(figure.querySelector("script").textContent);
