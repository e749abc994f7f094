"""Each score by path over a range: its mean, its gap to the primary, and its watch."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime

from insights.quality.score_watch import Watch, Watches
from insights.stats import means
from insights.traffic.summary import BlendedScore, PathScore, Summary
from model.config.services import ScoreSettings, ServiceSettings


@dataclass(frozen=True, slots=True)
class PathQuality:
    """The figures are of the range, and None where it has no score."""

    # The path's share of all requests.
    share: float | None
    mean: float | None
    count: int
    coverage: float | None
    low: float | None
    high: float | None
    # Its mean less the primary's. None for the primary itself, as is `versus_primary`.
    gap: float | None
    versus_primary: means.Comparison | None
    floor: float | None
    # Seconds since the newest scored request. None, like `watch`, with no score in the last seven days.
    age_s: float | None
    watch: Watch | None


@dataclass(frozen=True, slots=True)
class ScoreQuality:
    lower_is_better: bool
    floor: float | None
    # What users got: the paths' means weighted by their traffic. None if the range has no score.
    blend: BlendedScore | None
    # The share of the range's answers that came from paths with no score, and so are not in the blend.
    unscored_share: float | None
    # In the chain's order. It leaves out the paths that have no such score, in the range or lately.
    paths: dict[str, PathQuality]


@dataclass(frozen=True, slots=True)
class Quality:
    start: datetime
    end: datetime
    primary: str | None
    scores: dict[str, ScoreQuality]


def assess(summary: Summary, watches: Watches, settings: ServiceSettings, now: datetime) -> Quality:
    answered = sum(path.answered for path in summary.paths.values())
    scores = {}
    for name in sorted({*summary.scores, *(name for name, _ in watches)}):
        score = settings.score(name)
        in_range = {path: each.scores[name] for path, each in summary.paths.items() if name in each.scores}
        primary = in_range.get(summary.primary or "")
        paths = {
            path: _path(summary, path, in_range.get(path), primary, watches.get((name, path)), score, now)
            for path in dict.fromkeys([*summary.paths, *(path for _, path in watches)])
            if path in in_range or (name, path) in watches
        }
        unscored = sum(each.answered for path, each in summary.paths.items() if path not in in_range)
        scores[name] = ScoreQuality(
            score.lower_is_better,
            score.floor,
            summary.scores.get(name),
            unscored / answered if answered else None,
            paths,
        )
    return Quality(summary.start, summary.end, summary.primary, scores)


def _path(
    summary: Summary,
    path: str,
    own: PathScore | None,
    primary: PathScore | None,
    watched: Watch | None,
    score: ScoreSettings,
    now: datetime,
) -> PathQuality:
    traffic = summary.paths.get(path)
    is_primary = path == summary.primary
    return PathQuality(
        share=traffic.share if traffic else None,
        mean=own.mean if own else None,
        count=own.count if own else 0,
        coverage=own.coverage if own else 0 if traffic and traffic.answered else None,
        low=own.low if own else None,
        high=own.high if own else None,
        gap=own.mean - primary.mean if own and primary and not is_primary else None,
        versus_primary=None if is_primary else own.versus_primary if own else "too_few",
        floor=score.floor_of(path),
        age_s=(now - watched.scored_at).total_seconds() if watched else None,
        watch=watched,
    )
