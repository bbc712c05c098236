import { defineWidget } from "../base/widget.js";
import { explorer } from "./view.js";

export default defineWidget((root, trace) => root.append(explorer(trace)));
