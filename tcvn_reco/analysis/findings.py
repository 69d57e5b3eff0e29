"""The findings of the paper's section 6, each as a rule that a model's numbers meet or do not."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tcvn_reco.analysis.explanation import Explanation


@dataclass(frozen=True)
class Finding:
    claim: str


def findings(explanation: Explanation) -> list[Finding]:
    return []
