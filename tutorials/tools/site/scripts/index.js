// The front page, for a reader who has been here before.

import { byId, fill } from "explorer/dom.js";
import { keepShowing, wayBack } from "./progress.js";

keepShowing(() => fill(byId("way-back"), wayBack()));
