// What the report and the browser share. Names and contents only ever become text nodes.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @param {string} tag
 * @param {string} className
 * @param {(string | Node)[]} children
 */
export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/**
 * @param {string} className
 * @param {string} label
 * @param {() => void} onClick
 */
export function button(className, label, onClick) {
  const element = make("button", className, label);
  element.onclick = onClick;
  return element;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power && 2)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");

/**
 * @param {number} number
 * @param {string} noun
 */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * @param {string} change
 * @param {string} label
 */
export const badge = (change, label = change) => make("span", `badge ${change}`, label);

/** Orders names as people expect: `a` before `Z`, and 2 before 10. */
export const compareNames = new Intl.Collator("en", { numeric: true }).compare;

/**
 * Calls `onClick` for a click, but not for the second click of a double-click. That one would land on whatever
 * the first has put under the pointer.
 * @param {() => void} onClick
 */
export const singleClick = (onClick) => (/** @type {MouseEvent} */ event) => {
  if (event.detail < 2) onClick();
};

/** Keeps values for this page while its tab is open, so that they outlast a reload. A browser may forbid that. */
export const saved = {
  /** @param {string} key */
  get(key) {
    try {
      return sessionStorage.getItem(`${location.pathname} ${key}`);
    } catch {
      return null;
    }
  },
  /**
   * @param {string} key
   * @param {string | number} value
   */
  set(key, value) {
    try {
      sessionStorage.setItem(`${location.pathname} ${key}`, String(value));
    } catch {
      // The page then starts afresh after a reload.
    }
  },
};

/** @param {string} path */
export const folderOf = (path) => path.slice(0, Math.max(path.lastIndexOf("/"), 0));

/** @param {string} path */
export const nameOf = (path) => path.slice(path.lastIndexOf("/") + 1);

/**
 * The form in which text is searched: in lower case, and with its accents composed.
 * @param {string} text
 */
export const searchable = (text) => text.toLowerCase().normalize("NFC");

/**
 * Whether all of a text matches a pattern with `*` and `?`. Unlike a regular expression, this cannot take long.
 * @param {string} pattern
 * @param {string} text
 */
function matchesPattern(pattern, text) {
  let inPattern = 0;
  let lastStar = -1;
  let afterStar = 0;
  for (let inText = 0; inText < text.length; ) {
    if (pattern[inPattern] === "*") {
      lastStar = inPattern++;
      afterStar = inText;
    } else if (pattern[inPattern] === "?" || pattern[inPattern] === text[inText]) {
      inPattern++;
      inText++;
    } else if (lastStar >= 0) {
      inPattern = lastStar + 1;
      inText = ++afterStar;
    } else {
      return false;
    }
  }
  return /^\**$/.test(pattern.slice(inPattern));
}

/**
 * Makes the test for what a user has typed. Each word must occur in one of a file's texts, which must be
 * `searchable`. A word with `*` or `?` must match a whole text, or all that follows one of its slashes.
 * @param {string} query
 * @returns {(texts: string[]) => boolean}
 */
export function matcher(query) {
  const tests = searchable(query).replaceAll("\\", "/").split(" ").filter(Boolean).map((word) => {
    /** @param {string} text */
    const isMatch = (text) => matchesPattern(word, text) || matchesPattern(`*/${word}`, text);
    return /[*?]/.test(word) ? isMatch : (/** @type {string} */ text) => text.includes(word);
  });
  return (texts) => tests.every((test) => texts.some(test));
}

/**
 * Shows the way to a folder, as a button for each step.
 * @param {string} path
 * @param {(path: string) => void} onChoose
 */
export function drawTrail(path, onChoose) {
  const names = path ? path.split("/") : [];
  const steps = names.map((name, at) => button("", name, () => onChoose(names.slice(0, at + 1).join("/"))));
  byId("trail").replaceChildren(button("", "all", () => onChoose("")), ...steps);
}

/**
 * An image in a frame. With `isZoomable`, a click switches between fitting it in and enlarging it.
 * @param {string} url
 * @param {string} description
 * @param {boolean} isZoomable
 */
export function framed(url, description, isZoomable) {
  const image = Object.assign(new Image(), { src: url, alt: description });
  const frame = make("div", "frame", image);
  if (!isZoomable) return frame;
  frame.classList.add("zoomable");
  frame.onclick = (event) => {
    const box = frame.getBoundingClientRect();
    const isZoomed = frame.classList.toggle("zoomed");
    const scale = Math.max(1, 3 * Math.min(box.width / image.naturalWidth, box.height / image.naturalHeight));
    frame.style.setProperty("--width", `${image.naturalWidth * scale}px`);
    if (!isZoomed) return;
    const left = ((event.clientX - box.left) / box.width) * frame.scrollWidth - box.width / 2;
    frame.scrollTo(left, ((event.clientY - box.top) / box.height) * frame.scrollHeight - box.height / 2);
  };
  return frame;
}

/**
 * Where the user is, kept in the address so that Back and a reload return there.
 * @template {Record<string, string>} State
 */
export class Place {
  /** Whether the page has asked the browser to go back, which the browser has yet to do. */
  #isGoingBack = false;

  /**
   * @param {State} defaults
   * @param {(before: State) => void} onChange
   */
  constructor(defaults, onChange) {
    this.defaults = defaults;
    this.onChange = onChange;
    this.state = this.#read();
    addEventListener("popstate", () => {
      if (!this.#isGoingBack) return this.#take(this.#read());
      this.#isGoingBack = false;
      // The user may have gone on in the meantime.
      this.#push();
    });
  }

  /** @returns {State} */
  #read() {
    const given = new URLSearchParams(location.hash.slice(1));
    return /** @type {State} */ (Object.fromEntries(Object.entries(this.defaults).map(([key, value]) => [key, given.get(key) ?? value])));
  }

  /** @param {State} state */
  #address(state) {
    return `#${new URLSearchParams(Object.entries(state).filter(([key, value]) => value !== this.defaults[key]))}`;
  }

  /** @param {State} state */
  #take(state) {
    const before = this.state;
    this.state = state;
    this.onChange(before);
  }

  #push() {
    const previous = this.#address(this.#read());
    if (!this.#isGoingBack && this.#address(this.state) !== previous) history.pushState({ previous }, "", this.#address(this.state));
  }

  /**
   * Makes a step that Back undoes.
   * @param {Partial<State>} changes
   */
  go(changes) {
    this.#take({ ...this.state, ...changes });
    this.#push();
  }

  /**
   * Changes the last step, as when the user types on or closes a file. A step that has come to nothing is taken
   * out of the history, since Back would seem to do nothing there.
   * @param {Partial<State>} changes
   */
  amend(changes) {
    this.#take({ ...this.state, ...changes });
    if (this.#isGoingBack) return;
    if (this.#address(this.state) === history.state?.previous) {
      this.#isGoingBack = true;
      history.back();
    } else {
      history.replaceState(history.state, "", this.#address(this.state));
    }
  }
}

export const viewer = /** @type {HTMLDialogElement} */ (byId("viewer"));

/**
 * Wires up what both pages have: the theme, the key `/`, and the ways to close the viewer.
 * @param {() => void} onClose
 */
export function setUpPage(onClose) {
  const { style } = document.documentElement;
  style.colorScheme = saved.get("theme") ?? "";
  history.scrollRestoration = "manual";
  byId("theme").onclick = () => {
    const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
    saved.set("theme", style.colorScheme);
  };
  addEventListener("keydown", (event) => {
    if (event.key === "Escape" && viewer.open) {
      event.preventDefault();
      event.stopImmediatePropagation();
      onClose();
    } else if (event.key === "/" && event.target !== byId("filter") && !viewer.open) {
      event.preventDefault();
      byId("filter").focus();
    }
  });
  byId("close").onclick = onClose;
  viewer.onclick = (event) => {
    if (event.target === viewer && event.detail < 2) onClose();
  };
}
