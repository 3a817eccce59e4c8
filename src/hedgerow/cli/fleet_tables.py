"""What `hedgerow cloud` prints of sites, jobs and versions."""

import time
from typing import Any

from hedgerow.cli.terminal import counted, file_size, print_table, printable

Fields = dict[str, Any]

_SCORES = ("accuracy", "kappa", "log_loss")
_SCORE_TITLES = ("Held out", "Accuracy", "Kappa", "Log loss")


def print_sites(status: Fields) -> None:
    header = ("Site", "State", "Last seen", "Cores", "Memory", "Rows", "Version", "Requests, 24 h")
    rows = [
        (
            *(site["name"], site["state"], _moment(site["last_seen"]), _number(site["cores"])),
            *(_size(site["memory"]), _number(site["rows"]), _version_of(site), _number(site["requests"])),
        )
        for site in status["sites"]
    ]
    print_table(header, rows, "<<<>>>>>")
    for site in status["sites"]:
        if site["problem"]:
            print(printable(f"{site['name']} cannot take up version {site['assigned']}. {site['problem']}"))
        for drift in (site["latest"] or {}).get("drift", ()):
            shares = f"{drift['share']:.0%} of rows ({drift['trained_share']:.0%} in training)"
            print(printable(f"At {site['name']}, {drift['column']!r} is missing or unseen in {shares}."))


def print_jobs(status: Fields) -> None:
    def outcome(job: Fields) -> str:
        if job["state"] == "done":
            return f"version {job['version']}"
        return job["error"] or (job["report"] or {}).get("stage", "")

    rows = [
        (
            *(job["number"], _moment(job["created"]), "score" if recipe["version"] else recipe["method"]),
            *(len(recipe["sites"]), job["state"], outcome(job)),
        )
        for job in status["jobs"]
        if (recipe := job["recipe"])
    ]
    print_table(("Job", "Asked for", "Kind", "Sites", "State", "Outcome"), rows, "><<><<")


def print_versions(status: Fields) -> None:
    serving = [site["version"] for site in status["sites"] if site["state"] != "revoked"]
    rows = [
        (
            *(version["number"], _moment(version["created"]), version["kind"]),
            f"job {version['job']}" if version["job"] else "upload",
            *(_size(version["bytes"]), *_scores(version["scores"]), serving.count(version["number"])),
        )
        for version in status["versions"]
    ]
    print_table(("Version", "Made", "Model", "From", "Size", *_SCORE_TITLES, "Sites"), rows, "><<<>>>>>>")


PRINTERS = {"sites": print_sites, "jobs": print_jobs, "versions": print_versions}


def print_result(job: Fields, version: Fields) -> None:
    report, scores = job["report"], version["scores"]
    done = "was scored" if job["recipe"]["version"] else f"was trained on {counted(report['rows'], 'row')}"
    print(
        f"Version {version['number']} {done} in {report['seconds']:.1f} s and {report['rounds']:,} rounds. "
        f"The sites sent {_size(report['bytes_up'])}."
    )
    for note in report["notes"]:
        print(printable(note))
    if scores:
        rows = [(name, *_scores(own)) for name, own in (*scores["sites"].items(), ("All", scores))]
        print_table(("Site", *_SCORE_TITLES), rows, "<>>>>")
        print(f"\nAlways giving the commonest class has an accuracy of {scores['baseline_accuracy']:.3f}.")


def _scores(scores: Fields | None) -> list[str]:
    scores = scores or {}
    figures = ("-" if scores.get(name) is None else f"{scores[name]:.3f}" for name in _SCORES)
    return [_number(scores.get("rows")), *figures]


def _version_of(site: Fields) -> str:
    is_behind = site["assigned"] not in (None, site["version"])
    return _number(site["version"]) + f" -> {site['assigned']}" * is_behind


def _number(number: int | None) -> str:
    return "-" if number is None else f"{number:,}"


def _size(n_bytes: int | None) -> str:
    return file_size(n_bytes) if n_bytes else "-"


def _moment(seconds: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds)) if seconds else "never"
