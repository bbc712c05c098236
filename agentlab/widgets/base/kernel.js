// Requests and events over the widget's own connection. Each widget has its own copy of this module.
import { t } from "./language.js";

/** @typedef {import("@anywidget/types").AnyModel<{_state: string, _language: string}>} Model */

/** @type {Model} */
let model;
let connected = true;
let sent = 0;
// Replies reach every browser tab that shows the widget.
const sender = Math.random().toString(36).slice(2);
/** @type {Map<string, {resolve: (value: any) => void, reject: (error: Error) => void}>} */
const pending = new Map();
const events = new EventTarget();

/** @param {Model} widgetModel */
export function connect(widgetModel) {
  model = widgetModel;
  model.on(
    "msg:custom",
    (/** @type {{id: string, event?: string, json: string, error?: [string, string]}} */ message) => {
      if (message.event) return announce(message.event, JSON.parse(message.json));
      const request = pending.get(message.id);
      pending.delete(message.id);
      if (message.error === undefined) request?.resolve(JSON.parse(message.json));
      else request?.reject(new Error(t(...message.error)));
      if (!pending.size) announce("waiting", false);
    },
  );
  model.on("change:_state", () => announce("state", state()));
  model.on("comm:close", disconnect);
  // Jupyter's sign that the kernel restarted or died.
  model.on("comm_live_update", disconnect);
}

function disconnect() {
  connected = false;
  for (const request of pending.values()) request.reject(gone());
  pending.clear();
  announce("waiting", false);
  announce("disconnected", gone());
}

function gone() {
  return new Error(t("The kernel has stopped. Run this cell again.", "内核已停止，请重新运行此单元格。"));
}

/**
 * @param {string} name
 * @param {unknown} detail
 */
function announce(name, detail) {
  events.dispatchEvent(new CustomEvent(name, { detail }));
}

/** @returns {any} The latest `_snapshot()` that Python published. */
export function state() {
  return JSON.parse(model.get("_state"));
}

/**
 * Call the Python method `_on_<name>`. It rejects with the message of whatever that raises.
 * @param {string} name
 * @param {object} [values] Its keyword arguments.
 * @param {{data?: ArrayBuffer, slow?: boolean}} [options] `data` arrives as bytes, up to Jupyter's 10 MB a
 *   message. `slow` says that a long wait is no sign of a busy kernel.
 * @returns {Promise<any>}
 */
export function call(name, values = {}, { data, slow = false } = {}) {
  if (!connected) return Promise.reject(gone());
  const id = `${sender}-${sent++}`;
  if (!slow) setTimeout(() => pending.has(id) && announce("waiting", true), 2000);
  return new Promise((resolve, reject) => {
    model.send({ id, name, arguments: values }, undefined, data ? [data] : []);
    pending.set(id, { resolve, reject });
  });
}

/**
 * Follow `"state"`, `"disconnected"` or an event that Python emits, until `signal` aborts.
 * @param {string} name
 * @param {(data: any) => unknown} listener
 * @param {AbortSignal} signal
 */
export function on(name, listener, signal) {
  events.addEventListener(name, (event) => listener(/** @type {CustomEvent} */ (event).detail), { signal });
}

/** Make a `call` whose promise settles only if no later one was made, for views that each click replaces. */
export function latestCall() {
  let newest = 0;
  /** @type {typeof call} */
  return (...request) => {
    const mine = ++newest;
    return call(...request).finally(() => mine === newest || new Promise(() => {}));
  };
}
