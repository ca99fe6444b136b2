// Strings only ever become text nodes, so nothing that the agent writes is read as markup.
export function el(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

// Spells out what is invisible or reorders text, with which a command could pass for another.
export function visible(text) {
  const hidden = /(?![\n\t])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;
  return String(text).replace(hidden, (character) => `\\u{${character.codePointAt(0).toString(16)}}`);
}

export const code = (text) => el("pre", {}, visible(text));
export const prose = (text, className = "") => text && el("p", { className }, visible(text));
