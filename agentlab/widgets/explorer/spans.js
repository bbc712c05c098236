/**
 * What `tree.columns` sends.
 * @typedef {{id: string[], name: string[], kind: string[], depth: number[], start: number[]}
 *   & {duration: (number | null)[]} & Record<"failed" | "running" | "detached" | "slowest" | "plumbing", number[]>} Columns
 */

/** A trace's spans, each known by its position. Nothing here recurses, so any depth works. */
export class Spans {
  /** @param {Columns} columns */
  constructor(columns) {
    this.id = columns.id;
    this.name = columns.name;
    this.kind = columns.kind;
    this.depth = columns.depth;
    this.start = columns.start;
    this.duration = columns.duration;
    this.failed = new Set(columns.failed);
    this.running = new Set(columns.running);
    this.detached = new Set(columns.detached);
    this.slowest = new Set(columns.slowest);
    this.plumbing = new Set(columns.plumbing);
    this.size = this.id.length;
    this.position = new Map(this.id.map((id, at) => [id, at]));
    /** From the first start to the last end. */
    this.extent = this.start.reduce((last, start, at) => Math.max(last, start + (this.duration[at] ?? 0)), 0);
    this.parent = new Int32Array(this.size);
    /** The position after a span's last descendant. */
    this.end = new Int32Array(this.size).fill(this.size);
    /** @type {number[]} */
    const ancestors = [];
    for (let at = 0; at < this.size; at++) {
      for (const finished of ancestors.splice(this.depth[at])) this.end[finished] = at;
      this.parent[at] = ancestors.at(-1) ?? -1;
      ancestors.push(at);
    }
  }

  /** @param {number} at A position, or -1 for the spans at the top. */
  children(at) {
    const found = [];
    for (let child = at + 1; child < (at < 0 ? this.size : this.end[at]); child = this.end[child])
      found.push(child);
    return found;
  }

  /**
   * The children, with what is inside a framework's plumbing in its place. All of them if that leaves none.
   * @param {number} at A position, or -1.
   */
  steps(at) {
    const found = [];
    for (let next = at + 1; next < (at < 0 ? this.size : this.end[at]);) {
      if (this.plumbing.has(next)) {
        next++;
      } else {
        found.push(next);
        next = this.end[next];
      }
    }
    return found.length ? found : this.children(at);
  }

  /** @param {Iterable<number>} positions */
  withAncestors(positions) {
    /** @type {Set<number>} */
    const kept = new Set();
    for (const position of positions) {
      for (let at = position; at >= 0 && !kept.has(at); at = this.parent[at]) kept.add(at);
    }
    return kept;
  }
}
