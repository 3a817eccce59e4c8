// Names come from users' tables, so they reach the page only as text.
"use strict";

const REFRESH_MS = 2000;
const byId = (id) => document.getElementById(id);

const count = (number) => number?.toLocaleString("en") ?? "–";
const score = (number) => number?.toFixed(3) ?? "–";
const percent = (share) => `${Math.round(100 * share)}%`;

function size(bytes) {
  if (!bytes) return "–";
  const [unit, scale] = bytes >= 1e9 ? ["GB", 1e9] : bytes >= 1e6 ? ["MB", 1e6] : ["kB", 1e3];
  return `${(bytes / scale).toFixed(1)} ${unit}`;
}

function ago(time, now) {
  if (!time) return "never";
  const seconds = now - time;
  for (const [unit, length] of [["d", 86400], ["h", 3600], ["min", 60]]) {
    if (seconds >= length) return `${Math.floor(seconds / length)} ${unit} ago`;
  }
  return "just now";
}

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// A column is [title, a row's text, class]. The class may be a function of the row.
function show(id, rows, columns, whenEmpty) {
  const table = element("table");
  const head = table.createTHead().insertRow();
  head.append(...columns.map(([title, , kind]) => element("th", title, kind === "number" ? kind : "")));
  const body = table.createTBody();
  for (const row of rows) {
    const cells = columns.map(([, text, kind]) => element("td", text(row), kind?.call?.(null, row) ?? kind));
    body.insertRow().append(...cells);
  }
  const fresh = rows.length ? table : element("p", whenEmpty);
  // Replacing what has not changed would lose the reader's selection.
  if (!fresh.isEqualNode(byId(id).firstChild)) byId(id).replaceChildren(fresh);
}

function showSites(sites, now) {
  const isBehind = (site) => site.assigned && site.assigned !== site.version;
  const problems = [["Problem", (site) => site.problem ?? "", "prose alarm"]];
  show("sites", sites, [
    ["Site", (site) => site.name],
    ["State", (site) => site.state, (site) => site.state],
    ["Last seen", (site) => ago(site.last_seen, now)],
    ["Cores", (site) => count(site.cores), "number"],
    ["Memory", (site) => size(site.memory), "number"],
    ["Rows", (site) => count(site.rows), "number"],
    ["Floor", (site) => count(site.floor), "number"],
    ["Version", (site) => count(site.version) + (isBehind(site) ? ` → ${site.assigned}` : ""), "number"],
    ["Requests, 24 h", (site) => count(site.requests), "number"],
    ["Refused", (site) => count(site.refused), "number"],
    ...(sites.some((site) => site.problem) ? problems : []),
  ], "None yet. Run: hedgerow cloud invite NAME");
}

function showDrift(sites, now) {
  const labels = ({ latest }) => Object.entries(latest.labels).slice(0, 4)
    .map(([label, rows]) => `${label} ${percent(rows / latest.rows)}`).join(", ");
  const columns = ({ latest }) => latest.drift
    .map((one) => `${one.column} ${percent(one.share)} (${percent(one.trained_share)} in training)`).join("; ");
  show("drift", sites.filter((site) => site.latest && site.state !== "revoked"), [
    ["Site", (site) => site.name],
    ["Latest summary", (site) => ago(site.latest.ended, now)],
    ["Rows", (site) => count(site.latest.rows), "number"],
    ["Predicted", labels, "prose"],
    ["Missing or unseen", (site) => columns(site) || "as in training",
      (site) => (site.latest.drift.length ? "prose alarm" : "prose")],
  ], "No site has reported predictions with its present version.");
}

function showVersions(versions, sites, now) {
  const servers = (version) => sites
    .filter((site) => site.version === version.number && site.state !== "revoked").map((site) => site.name);
  show("versions", versions.toReversed(), [
    ["Version", (version) => version.number],
    ["Made", (version) => ago(version.created, now)],
    ["Model", (version) => version.kind],
    ["From", (version) => (version.job ? `job ${version.job}` : "upload")],
    ["Size", (version) => size(version.bytes), "number"],
    ["Held out", (version) => count(version.scores?.rows), "number"],
    ["Accuracy", (version) => score(version.scores?.accuracy), "number"],
    ["Kappa", (version) => score(version.scores?.kappa), "number"],
    ["Log loss", (version) => score(version.scores?.log_loss), "number"],
    ["In service at", (version) => servers(version).join(", "), "prose"],
  ], "None yet. Run: hedgerow cloud train --target COLUMN");
}

function showJobs(jobs, now) {
  const outcome = (job) => job.error ?? (job.version ? `version ${job.version}` : job.report?.stage ?? "");
  show("jobs", jobs.toReversed(), [
    ["Job", (job) => job.number],
    ["Asked for", (job) => ago(job.created, now)],
    ["Kind", (job) => (job.recipe.version ? "score" : job.recipe.method)],
    ["Sites", (job) => job.recipe.sites.length, "number"],
    ["Rounds", (job) => count(job.report?.rounds), "number"],
    ["Sent by sites", (job) => size(job.report?.bytes_up), "number"],
    ["State", (job) => job.state, (job) => job.state],
    ["Outcome", outcome, "prose"],
  ], "None yet.");
}

function say(text, className = "") {
  Object.assign(byId("notice"), { textContent: text, className });
}

function setSignedIn(isSignedIn) {
  byId("sign-in").hidden = isSignedIn;
  document.querySelector("main").hidden = !isSignedIn;
}

async function refresh() {
  const token = sessionStorage.getItem("token");
  if (!token) return setSignedIn(false);
  try {
    const headers = { Authorization: `Bearer ${token.replace(/[^!-~]/g, "?")}` };
    const response = await fetch("admin/status", { headers });
    if (response.status === 401) {
      sessionStorage.removeItem("token");
      say("That is not the admin's token.", "alarm");
      return setSignedIn(false);
    }
    const { sites, versions, jobs, now } = await response.json();
    showSites(sites, now);
    showDrift(sites, now);
    showVersions(versions, sites, now);
    showJobs(jobs, now);
    say(`${sites.filter((site) => site.state === "online").length} of ${sites.length} sites online`);
    setSignedIn(true);
  } catch {
    say("The cloud does not answer. What is shown may be out of date.", "alarm");
  }
}

function takeTokenFromLink() {
  if (location.hash.length > 1) {
    sessionStorage.setItem("token", decodeURIComponent(location.hash.slice(1)));
    history.replaceState(null, "", location.pathname);
  }
  refresh();
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim());
  byId("token").value = "";
  refresh();
});
addEventListener("hashchange", takeTokenFromLink);
takeTokenFromLink();
setInterval(refresh, REFRESH_MS);
