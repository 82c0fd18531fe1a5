import { main } from "./sessions.js";

onmessage = ({ data }) => main(data).catch(String).then(postMessage);
